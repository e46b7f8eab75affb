// Draws one cursor through all the charts, with the values that are under it.
import { h, render } from "../core/dom.js";
import * as format from "../core/format.js";

const MOST_VALUES = 6;

const charts = new Set();
/** It has the `x`, the `source` chart, and the `keys` of the nearest entries there. */
let position = null;

export class Cursor {
  node = document.createElement("div");
  #geometry = null;
  #drawn = [];

  constructor() {
    this.node.className = "cursor-layer";
    charts.add(this);
  }

  get x() {
    return position?.x;
  }

  /** `geometry` is the chart's view, with the ranges that it now has. */
  update(geometry, drawn) {
    this.#geometry = geometry;
    this.#drawn = drawn;
    this.draw();
  }

  /** Put the cursor at a point, in shares of the plot from its lower left corner. */
  moveTo(across, up = 1) {
    if (!this.#geometry || across < 0 || across > 1) {
      this.hide();
      return;
    }
    const { xRange, yRange, isLog } = this.#geometry;
    const x = xRange[0] + across * (xRange[1] - xRange[0]);
    const y = yRange[0] + up * (yRange[1] - yRange[0]);
    const distance = ({ value }) => Math.abs((isLog ? Math.log10(value) : value) - y) || 0;
    const nearest = this.#valuesAt(x).sort((a, b) => distance(a) - distance(b));
    place({ x, source: this, keys: nearest.slice(0, MOST_VALUES).map(({ entry }) => entry.key) });
  }

  moveBy(share) {
    this.moveTo(Math.max(0, Math.min(1, (this.#across() ?? 0.5) + share)));
  }

  hide() {
    place(null);
  }

  close() {
    charts.delete(this);
  }

  #across() {
    const [first, last] = this.#geometry?.xRange ?? [];
    const share = (position?.x - first) / (last - first);
    return share >= -1e-9 && share <= 1 + 1e-9 ? share : null;
  }

  /** Return the nearest point of each line that reaches about as far as `x`. */
  #valuesAt(x) {
    const slack = (this.#geometry.xRange[1] - this.#geometry.xRange[0]) / 20;
    return this.#drawn.flatMap(({ entry, line: { xs }, values }) => {
      const isCloser = (a, b) => Math.abs(xs[a] - x) < Math.abs(xs[b] - x);
      const index = xs.reduce((best, _, other) => (isCloser(other, best) ? other : best), 0);
      const reaches = x >= Math.min(...xs) - slack && x <= Math.max(...xs) + slack;
      return reaches ? [{ entry, x: xs[index], value: values[index] }] : [];
    });
  }

  draw() {
    const across = this.#across();
    if (across === null) {
      render(this.node, null);
      return;
    }
    // The other charts name only the nearest entry, so that their curves stay in view.
    const isSource = position.source === this;
    const keys = isSource ? position.keys : position.keys.slice(0, 1);
    const values = this.#valuesAt(position.x);
    const shown = values.filter(({ entry }) => keys.includes(entry.key));
    const x = shown.find(({ entry }) => entry.key === keys[0])?.x ?? position.x;
    const isTime = this.#geometry.axis === "time";
    const title = isTime ? format.duration(x) : `step ${format.count(Number(x.toFixed(1)))}`;
    const rows = shown
      .sort((a, b) => b.value - a.value)
      .map(({ entry, value }) =>
        h(
          "div",
          { class: entry.key === keys[0] && "nearest" },
          h("i.swatch", { style: `background: ${entry.colour}` }),
          h("b", format.metric(value)),
          isSource && h("span", entry.label),
        ),
      );
    const rest =
      isSource &&
      values.length > shown.length &&
      h("div", `and ${values.length - shown.length} more`);
    const side = across > 0.5 ? `right: ${100 * (1 - across)}%` : `left: ${100 * across}%`;
    render(this.node, [
      h("div.cursor", { style: `left: ${100 * across}%` }),
      h("div.readout", { style: side }, h("strong", title), rows, rest),
    ]);
  }
}

function place(newPosition) {
  position = newPosition;
  for (const chart of charts) {
    chart.draw();
  }
}
