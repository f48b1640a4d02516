// Signing in again, in any tab, changes the CSRF token. A form that was open before takes the new one.
function freshToken() {
  const name = document.querySelector("meta[name=csrf-cookie]").content;
  return document.cookie.split("; ").find((cookie) => cookie.startsWith(`${name}=`))?.slice(name.length + 1);
}
document.addEventListener("htmx:configRequest", ({ detail: { formData } }) => {
  if (formData.has("csrfmiddlewaretoken") && freshToken()) formData.set("csrfmiddlewaretoken", freshToken());
});

let sentForm = null;
document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (submitter?.dataset.needsTick && !form.querySelector(":checked")) {
    event.preventDefault();
    submitter.setCustomValidity(submitter.dataset.needsTick);
    submitter.reportValidity();
    return;
  }
  const token = form.elements.csrfmiddlewaretoken;
  if (token) token.value = freshToken() ?? token.value;
  sentForm = form.matches("[hx-boost]") ? null : form;
}, true);
document.addEventListener("change", ({ target }) => {
  for (const button of target.form?.querySelectorAll("[data-needs-tick]") ?? []) button.setCustomValidity("");
});

// Leaving a page asks first, if that would lose something that was written there.
addEventListener("beforeunload", (event) => {
  const hasWork = (form) =>
    "unsaved" in form.dataset || [...form.querySelectorAll("textarea, [data-stored]")].some(isTouched);
  if ([...document.forms].some((form) => form !== sentForm && hasWork(form))) event.preventDefault();
});

// The approve button says so when it would approve something other than what is shown.
document.addEventListener("input", ({ target }) => {
  const differs = (control) => (control.type !== "radio" || control.checked) && control.value !== control.dataset.stored;
  const controls = target.closest("[data-edits]")?.querySelectorAll("[data-stored]");
  if (!controls) return;
  const edited = [...controls].some(differs);
  for (const part of target.form.querySelectorAll("[data-if-edited]")) part.hidden = !edited;
  for (const part of target.form.querySelectorAll("[data-unless-edited]")) part.hidden = edited;
});

// A form that is sent in place shows its refusal as a page would. Without a page for an answer, it stays.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.boosted && [403, 404, 409, 413, 422].includes(detail.xhr.status)) {
    [detail.shouldSwap, detail.isError] = [true, false];
  }
});
document.addEventListener("htmx:afterSettle", ({ detail }) => detail.boosted && document.querySelector("[data-said]")?.focus());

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
