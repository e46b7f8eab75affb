// Draws a part of a screen while it is loading, empty or has failed.
import { h } from "../core/dom.js";
import { pool } from "../core/stream.js";

/** Draw a live answer with `view` if it has data, and otherwise say why it has none. */
export function whenLoaded(answer, view) {
  const { data, error } = answer;
  if (!data) {
    return error ? failure(error) : loading();
  }
  return [
    error && pool.state === "live" && notice(error.message, "problem"),
    h("div.stack", { "aria-busy": answer.isOutdated && "true" }, view(data)),
  ];
}

export function loading() {
  return h("div.state.loading", { role: "status" }, "Loading…");
}

export function empty(title, ...advice) {
  return h(
    "div.state",
    h("h2", title),
    advice.map((text) => h("p", prose(text))),
  );
}

export function failure(error) {
  const title = error.status === 404 ? "Not found" : "This cannot be shown";
  return h(
    "div.state.failure",
    { role: "alert" },
    h("h2", title),
    h("p", prose(error.message)),
    error.mayPass && h("p", "The page keeps trying."),
  );
}

export function notice(text, verdict = "warning") {
  return h("p.notice", { class: verdict }, prose(text));
}

/** Set what a message has between backticks as code. */
export function prose(text) {
  if (typeof text !== "string") {
    return text;
  }
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));
}
