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
const failing = new Map();
document.addEventListener("htmx:afterRequest", ({ detail }) => {
  const { status } = detail.xhr;
  const source = `${detail.requestConfig.verb} ${detail.pathInfo.requestPath}`;
  if (detail.successful) failing.delete(source);
  else failing.set(source, { status, when: detail.boosted ? "sending" : "polling" });
  if (detail.successful && detail.boosted) failing.clear();
  // Once anything gets through, the session is back.
  for (const [key, each] of failing) if (detail.successful && each.status === 401) failing.delete(key);
  const notice = document.getElementById("offline");
  const failures = [...failing.values()];
  const shown = failures.find((each) => each.when === "sending") ?? failures.at(-1);
  notice.hidden = !shown;
  if (!shown) return;
  for (const part of notice.querySelectorAll("[data-when]")) part.hidden = part.dataset.when !== shown.when;
  notice.lastElementChild.textContent = shown.status ? `(HTTP ${shown.status})` : "";
  notice.querySelector("a").hidden = shown.status !== 401;
});

// Polling never replaces a form that is in use.
const isTouched = (control) =>
  ["checkbox", "radio"].includes(control.type) ? control.checked !== control.defaultChecked : control.value !== control.defaultValue;
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const polled = detail.requestConfig.elt.getAttribute("hx-trigger")?.includes("every");
  if (!polled || !detail.shouldSwap || !detail.target.querySelector("*")) return;
  // Nor does it take the keyboard's place away, which htmx can restore only by an id.
  const focus = document.activeElement;
  const holdsFocus = !focus.id && focus.matches(":focus-visible") && detail.target.contains(focus);
  detail.shouldSwap = !holdsFocus && ![...detail.target.querySelectorAll("input, textarea")].some(isTouched);
  document.getElementById("paused").hidden = detail.shouldSwap;
});

// The number of waiting requests also shows in the tab.
let counted = "";
function showCount() {
  const count = document.getElementById("waiting")?.textContent.replace(/^0$/, "");
  const title = document.title.startsWith(counted) ? document.title.slice(counted.length) : document.title;
  counted = count ? `(${count}) ` : "";
  document.title = counted + title;
}
document.addEventListener("htmx:afterSettle", showCount);
showCount();
