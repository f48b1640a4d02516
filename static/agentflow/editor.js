const editor = document.getElementById("editor");
if (editor) {
  // Mark each field that an error is about.
  const mark = () => {
    for (const field of editor.querySelectorAll("[aria-invalid]")) field.removeAttribute("aria-invalid");
    for (const finding of editor.querySelectorAll("[data-invalid]")) {
      const field = document.getElementById(finding.dataset.invalid);
      if (field?.matches("input, select, textarea")) field.setAttribute("aria-invalid", "true");
    }
  };
  document.addEventListener("htmx:afterSettle", mark);
  mark();
  document.getElementById(editor.dataset.focus)?.focus();

  // An answer that is overtaken by typing would put old settings back, and a newer one is on its way.
  let typed = 0;
  let sent = 0;
  editor.addEventListener("input", ({ target }) => {
    typed += 1;
    if (target.name) editor.dataset.unsaved = "";
  }, true);
  editor.addEventListener("htmx:beforeRequest", () => (sent = typed));
  editor.addEventListener("htmx:beforeSwap", ({ detail }) => (detail.shouldSwap &&= sent === typed));

}
