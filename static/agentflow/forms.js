// The approve button says so when it would approve something other than what is shown.
document.querySelector("[data-edits]")?.addEventListener("input", ({ currentTarget: edits }) => {
  const button = document.querySelector("[data-when-edited]");
  button.dataset.untouched ??= button.textContent;
  const edited = edits.dataset.edits === "made" || [...edits.querySelectorAll("input, textarea")].some(isTouched);
  button.textContent = edited ? button.dataset.whenEdited : button.dataset.untouched;
});

// In a list: j and k move, x selects, / searches. No key ever decides anything.
document.addEventListener("keydown", (event) => {
  const typing = event.target.matches("textarea, select, input:not([type=checkbox])");
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const rows = [...document.querySelectorAll("[data-rows] > *")];
  const at = rows.findIndex((row) => row.contains(event.target));
  if (event.key === "j" || event.key === "k") rows[Math.max(at + (event.key === "j" ? 1 : -1), 0)]?.querySelector("a").focus();
  else if (event.key === "x") rows[at]?.querySelector("[type=checkbox]")?.click();
  else if (event.key === "/" && document.querySelector("[data-key='/']")) {
    event.preventDefault();
    document.querySelector("[data-key='/']").focus();
  }
});

// "Select all" ticks every row, and no longer means all once a row is changed.
document.addEventListener("change", ({ target }) => {
  const all = target.form?.querySelector("[name=scope][type=checkbox]");
  if (target === all) for (const box of target.form.querySelectorAll("[name=task]")) box.checked = all.checked;
  else if (all) all.checked = false;
});
