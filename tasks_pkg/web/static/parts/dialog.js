// Asks the user before an action, and reports what came of one.
import { ApiError } from "../core/api.js";
import { create, h, render } from "../core/dom.js";
import { refreshAll } from "../core/stream.js";
import { button } from "./controls.js";
import { notice, prose } from "./states.js";

const TOAST_MS = 6000;

/**
 * Open a dialog. `action` gets the FormData of its `fields`.
 * If the server refuses, the dialog stays open with all that was typed, and says why.
 */
export function ask({ title, text, fields, confirm, isDestructive = false, action }) {
  const dialog = create(h("dialog", { "aria-label": title, onclose: () => dialog.remove() }));
  let isBusy = false;

  async function onsubmit(event) {
    event.preventDefault();
    if (!isBusy) {
      isBusy = true;
      const error = await attempt(() => action(new FormData(event.target)));
      isBusy = false;
      if (!error) {
        dialog.close();
      } else if (dialog.open) {
        draw(error);
      } else {
        toast(error.message, "problem");
      }
    }
  }

  function draw(error) {
    const buttons = h(
      "div.buttons",
      button("Cancel", () => dialog.close(), { autofocus: isDestructive }),
      h("button", { type: "submit", class: isDestructive ? "danger" : "primary" }, confirm),
    );
    const problem = h("div", { role: "alert" }, error && notice(error.message, "problem"));
    const content = [h("h2", title), text && h("p", prose(text)), fields, problem, buttons];
    render(dialog, h("form", { onsubmit }, content));
  }

  draw();
  document.body.append(dialog);
  dialog.showModal();
}

/** Do something that needs no question. */
export async function perform(action) {
  const error = await attempt(action);
  if (error) {
    toast(error.message, "problem");
  }
}

export function field(label, attributes, tag = "input") {
  return h("label.field", h("span", label), h(tag, { spellcheck: "false", ...attributes }));
}

export function checkField(label, attributes) {
  return h("label.check", h("input", { type: "checkbox", ...attributes }), label);
}

export function toast(text, verdict = "ok") {
  const node = create(
    h("div.toast", { class: verdict, onclick: () => node.remove() }, prose(text)),
  );
  document.getElementById("toasts").append(node);
  setTimeout(() => node.remove(), verdict === "ok" ? TOAST_MS : 3 * TOAST_MS);
}

/** Run an action, and return the server's refusal if there is one. */
async function attempt(action) {
  try {
    await action();
    refreshAll();
    return null;
  } catch (error) {
    if (error instanceof ApiError) {
      return error;
    }
    throw error;
  }
}
