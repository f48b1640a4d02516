// The server shows times in this browser's zone, on pages and later in mail. On a first visit it could not know it.
if (!document.cookie.includes("agentflow_zone=") && document.body.dataset.zone === "UTC") {
  const parts = { year: "numeric", month: "short", day: "numeric", hour: "numeric", minute: "numeric", timeZoneName: "short" };
  for (const time of document.querySelectorAll("time")) {
    const local = new Date(time.dateTime).toLocaleString(document.documentElement.lang, parts);
    time[time.title ? "title" : "textContent"] = local;
  }
}
document.cookie = `agentflow_zone=${encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone)}; path=/; samesite=lax; max-age=31536000`;

// htmx ignores a request that fails, and a page that has stopped updating must say so.
const failing = new Set();
document.addEventListener("htmx:afterRequest", ({ detail }) => {
  const { status } = detail.xhr;
  const path = detail.pathInfo.requestPath;
  if (status > 0 && status < 400) failing.delete(path);
  else failing.add(path);
  const notice = document.getElementById("offline");
  if (failing.has(path)) notice.lastElementChild.textContent = status ? `(HTTP ${status})` : "";
  notice.querySelector("a").hidden = status !== 401;
  notice.hidden = !failing.size;
});

// Polling never replaces a form that is in use.
const isTouched = (control) =>
  ["checkbox", "radio"].includes(control.type) ? control.checked !== control.defaultChecked : control.value !== control.defaultValue;
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const polled = detail.requestConfig.elt.getAttribute("hx-trigger")?.startsWith("every");
  if (polled && [...detail.target.querySelectorAll("input, textarea")].some(isTouched)) detail.shouldSwap = false;
  // Nor does it take the keyboard's place away, which htmx can restore only by an id.
  const focus = document.activeElement;
  if (polled && !focus.id && focus.matches(":focus-visible") && detail.target.contains(focus)) detail.shouldSwap = false;
});

// The number of waiting requests also shows in the tab.
const title = document.title;
function showCount() {
  const count = document.getElementById("waiting")?.textContent.replace(/^0$/, "");
  document.title = count ? `(${count}) ${title}` : title;
}
document.addEventListener("htmx:afterSwap", showCount);
showCount();
