// Shows a figure that the server has made. A click on a point opens its job or its group.
import { address, go } from "../core/address.js";
import { create, h } from "../core/dom.js";
import { retain } from "../core/redraw.js";
import { drawFigure, eraseFigure, loadPlotly } from "./plotly.js";

/** Return the element of a figure. It keeps its zoom for as long as it has this name. */
export function figure(name, content) {
  const shown = retain(`figure ${name}`, () => new Figure());
  shown.show(content);
  return shown.node;
}

class Figure {
  node = create(h("div.plot.figure"));
  #json = null;
  #observer = new ResizeObserver(() => this.#draw());

  constructor() {
    this.#observer.observe(this.node);
  }

  show(content) {
    const json = JSON.stringify(content);
    if (json !== this.#json) {
      this.#json = json;
      this.node.style.height = `${content.layout.height}px`;
      this.#draw();
    }
  }

  close() {
    this.#observer.disconnect();
    eraseFigure(this.node);
  }

  async #draw() {
    await loadPlotly();
    if (!this.node.isConnected) {
      return;
    }
    const { data, layout } = JSON.parse(this.#json); // Plotly changes what it is given.
    const isFirst = !this.node.layout;
    await drawFigure(this.node, data, { ...layout, uirevision: "kept" });
    if (isFirst) {
      this.node.on?.("plotly_click", ({ points: [{ customdata: jobs }] }) => {
        go(jobs.length > 1 ? address("/compare", { jobs }) : `/jobs/${jobs[0]}`);
      });
    }
  }
}
