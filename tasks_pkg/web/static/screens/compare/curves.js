// Overlays the curves of some jobs, beside a legend that hides and highlights lines.
import { curveBoard } from "../../charts/board.js";
import { coloursOf } from "../../charts/colours.js";
import { address, adjust, listParam } from "../../core/address.js";
import { h } from "../../core/dom.js";
import { counted } from "../../core/format.js";
import { redraw, retain } from "../../core/redraw.js";
import { button } from "../../parts/controls.js";

export function curvesTab(comparison) {
  const keys = comparison.entries.map(({ jobs }) => jobs[0]);
  const colours = coloursOf(keys);
  const entries = comparison.entries.map((entry, index) => ({
    ...entry,
    key: keys[index],
    colour: colours[index],
  }));
  const hidden = listParam("hide");
  const shown = entries.filter(({ key }) => !hidden.includes(key));
  const pointer = retain("legend", () => ({ key: null }));
  const highlighted = shown.some(({ key }) => key === pointer.key) ? pointer.key : null;
  const toggleAll = () => adjust({ hide: shown.length < entries.length ? "" : keys });
  const legend = h(
    "aside.sidebar.legend",
    { "aria-label": "Lines" },
    h(
      "div.heading",
      h("h2", counted(entries.length, entries[0].status ? "run" : "group")),
      button(shown.length < entries.length ? "Show all" : "Hide all", toggleAll, {
        key: "all",
        class: "plain",
      }),
    ),
    h(
      "ul",
      entries.map((entry) => legendRow(entry, hidden, pointer)),
    ),
    !entries[0].status &&
      h(
        "p.quiet",
        "At each step, a line is the mean of the runs that have reached it, and its band spans them.",
      ),
  );
  return h(
    "div.with-sidebar",
    legend,
    h("div.stack", curveBoard(shown, comparison.metrics, highlighted)),
  );
}

function legendRow({ key, label, colour, jobs, status }, hidden, pointer) {
  const isShown = !hidden.includes(key);
  const toggle = () =>
    adjust({ hide: isShown ? [...hidden, key] : hidden.filter((other) => other !== key) });
  const point = (target) => () => {
    pointer.key = target;
    redraw();
  };
  const href = status ? `/jobs/${key}` : address("/compare", { jobs });
  return h(
    "li",
    { key, "data-row": key, onmouseenter: point(key), onmouseleave: point(null) },
    h("input", {
      type: "checkbox",
      checked: isShown,
      onchange: toggle,
      style: `accent-color: ${colour}`,
      "aria-label": `Show ${label}`,
    }),
    h("a", { href, title: label, onfocus: point(key), onblur: point(null) }, label),
    status
      ? status !== "completed" &&
          h("i.dot", { "data-status": status, title: status, role: "img", "aria-label": status })
      : h("span.quiet", `×${jobs.length}`),
  );
}
