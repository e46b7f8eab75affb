// Keeps the whole state of a view in the page's address, so that links and Back work.
import { redraw } from "./redraw.js";

/** Return the text of a parameter, which is empty if it is absent. */
export function param(name) {
  return new URLSearchParams(location.search).get(name) ?? "";
}

export function listParam(name) {
  return param(name)
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean);
}

export function paramNames() {
  return [...new URLSearchParams(location.search).keys()];
}

/** Return an address with these parameters. Empty ones are left out. */
export function address(path, params = {}) {
  const pairs = Object.entries(params).filter(([, value]) => String(value ?? ""));
  const query = String(new URLSearchParams(pairs)).replaceAll("%2C", ",");
  return query ? `${path}?${query}` : path;
}

/** Return the current address with some parameters changed. */
export function changed(params) {
  const current = Object.fromEntries(new URLSearchParams(location.search));
  return address(location.pathname, { ...current, ...params });
}

export function go(target) {
  const path = location.pathname;
  if (target !== path + location.search) {
    history.pushState(null, "", target);
  }
  redraw();
  if (location.pathname !== path) {
    scrollTo(0, 0);
    queueMicrotask(() => document.querySelector("main").focus({ preventScroll: true }));
  }
}

export function change(params) {
  go(changed(params));
}

/** Change parameters without a step in the history, for what changes with each key or click. */
export function adjust(params) {
  history.replaceState(null, "", changed(params));
  redraw();
}

/** Follow the page's own links without loading it again. */
export function followLinks() {
  addEventListener("popstate", redraw);
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='/']:not([download])");
    if (link && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) {
      event.preventDefault();
      go(link.getAttribute("href"));
    }
  });
}
