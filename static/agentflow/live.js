// htmx ignores a request that fails, and a page that has stopped updating must say so.
document.addEventListener("htmx:afterRequest", ({ detail }) => {
  const notice = document.getElementById("offline");
  const cause = detail.xhr.status ? `the server answered ${detail.xhr.status}` : "the server cannot be reached";
  notice.textContent = `This page may be out of date: ${cause}.`;
  notice.hidden = detail.xhr.status > 0 && detail.xhr.status < 400;
});
