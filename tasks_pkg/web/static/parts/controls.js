// Draws the controls that screens share. Each keeps its value in the page's address.
import { change, changed, param } from "../core/address.js";
import { h } from "../core/dom.js";

export function button(label, onclick, attributes = {}) {
  return h("button", { type: "button", key: label, onclick, ...attributes }, label);
}

/** Draw a box whose text applies on Enter. `also` has other parameters to change with it. */
export function searchBox(name, label, placeholder, also = {}) {
  const apply = (input) => change({ [name]: input.value.trim(), ...also });
  const onsubmit = (event) => {
    event.preventDefault();
    apply(event.target.elements[0]);
  };
  return h(
    "form.search",
    { role: "search", onsubmit, key: name },
    h("input", {
      type: "search",
      value: param(name),
      placeholder,
      "aria-label": label,
      spellcheck: "false",
      autocapitalize: "off",
      onkeydown: (event) => event.key === "Escape" && leave(event),
      oninput: (event) => event.target.value || apply(event.target),
    }),
  );
}

/** Hand the keys back to the page. Some browsers would clear the search. */
function leave(event) {
  event.preventDefault();
  document.querySelector("main").focus({ preventScroll: true });
}

/** Draw a menu of `[value, text]` pairs. */
export function menu(name, label, choices, also = {}) {
  const current = param(name);
  const isListed = choices.some(([value]) => value === current);
  const options = isListed ? choices : [...choices, [current, current]];
  const onchange = (event) => change({ [name]: event.target.value, ...also });
  return h(
    "label.menu",
    h("span", label),
    h(
      "select",
      { value: current, onchange, name },
      options.map(([value, text]) => h("option", { value, key: value }, text)),
    ),
  );
}

/** Draw a row of links, one for each `[value, text]`. The first value should be empty. */
export function segments(name, label, choices, also = {}) {
  return choiceLinks("div.segments", name, label, choices, also);
}

export function tabs(choices, also = {}) {
  return choiceLinks("nav.tabs", "tab", "Views", choices, also);
}

function choiceLinks(selector, name, label, choices, also) {
  const links = choices.map(([value, text]) => {
    const href = changed({ [name]: value, ...also });
    return h("a", { href, "aria-current": param(name) === value && "true" }, text);
  });
  return h(selector, { role: name !== "tab" && "group", "aria-label": label }, links);
}
