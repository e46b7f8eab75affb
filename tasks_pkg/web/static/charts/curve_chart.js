// Draws one metric of some jobs, and turns drags and keys into a zoom.
import { create, h, render } from "../core/dom.js";
import { button } from "../parts/controls.js";
import { Cursor } from "./cursor.js";
import { Lines } from "./lines.js";
import { drawFigure, eraseFigure, loadPlotly } from "./plotly.js";
import { smoothed, tracesOf } from "./traces.js";
import { resetZoom, zoomTo } from "./view.js";

/** charts.css gives the cursor's layer the same margins. */
const MARGIN = { l: 66, r: 14, t: 8, b: 28 };
const CURSOR_STEP = 0.02;

export class CurveChart {
  node;
  #metric;
  #plot = create(h("div.plot"));
  #message = create(h("p.chart-message"));
  #cursor = new Cursor();
  #lines;
  #observers;
  #wanted = { entries: [] };
  #isInSight = false;
  #isDragging = false;

  constructor(metric) {
    this.#metric = metric;
    this.#lines = new Lines(metric, () => this.#draw());
    this.node = create(this.#frame());
    loadPlotly().then(() => this.#draw());
    const sight = new IntersectionObserver((changes) => {
      this.#isInSight = changes.at(-1).isIntersecting;
      this.#refresh();
    });
    this.#observers = [sight, new ResizeObserver(() => this.#draw())];
    for (const observer of this.#observers) {
      observer.observe(this.node);
    }
  }

  /** Each entry has a `key`, a `label`, a `colour` and its `jobs`. */
  show(entries, view, highlighted) {
    const wanted = { entries, view, highlighted };
    if (JSON.stringify(wanted) !== JSON.stringify(this.#wanted)) {
      this.#wanted = wanted;
      this.#refresh();
    }
  }

  close() {
    for (const observer of this.#observers) {
      observer.disconnect();
    }
    this.#isInSight = false;
    this.#lines.close();
    this.#cursor.close();
    eraseFigure(this.#plot);
  }

  #frame() {
    const area = h(
      "div.chart-area",
      {
        tabindex: 0,
        role: "group",
        "aria-label": `${this.#metric}. Arrow keys move the cursor, + and - zoom, and 0 resets.`,
        onkeydown: (event) => this.#onKey(event),
        onpointerdown: (event) => this.#onPress(event),
        onpointermove: (event) => this.#onPointer(event),
        onpointerleave: (event) => event.pointerType === "touch" || this.#cursor.hide(),
        onblur: () => this.#cursor.hide(),
      },
      this.#plot,
      this.#cursor.node,
    );
    const caption = h(
      "figcaption",
      h("h3", this.#metric),
      button("+", () => this.#zoomBy(0.5), { "aria-label": "Zoom in" }),
      button("−", () => this.#zoomBy(2), { "aria-label": "Zoom out" }),
    );
    return h("figure.chart", { "data-metric": this.#metric }, caption, area, this.#message);
  }

  #refresh() {
    this.#lines.want(this.#wanted.entries, this.#wanted.view, this.#isInSight);
    this.#draw();
  }

  async #draw() {
    const { entries, view, highlighted } = this.#wanted;
    const read = entries.map((entry) => ({ entry, line: this.#lines.of(entry) }));
    const drawn = read
      .filter(({ line }) => line)
      .map((item) => ({ ...item, values: smoothed(item.line.ys, view.smoothing) }));
    render(this.#message, this.#describe(drawn));
    const isWaiting = !window.Plotly || (entries.length > 0 && !drawn.length && !this.#plot.layout);
    if (isWaiting || !this.#isInSight || this.#isDragging) {
      return;
    }
    const isFirst = !this.#plot.layout;
    await drawFigure(this.#plot, tracesOf(drawn, highlighted), layoutOf(view));
    if (isFirst) {
      this.#plot.on?.("plotly_relayout", (changes) => this.#onZoom(changes));
    }
    const { xaxis, yaxis } = this.#plot.layout ?? {};
    this.#cursor.update(xaxis && { ...view, xRange: xaxis.range, yRange: yaxis.range }, drawn);
  }

  #describe(drawn) {
    if (this.#lines.error) {
      return this.#lines.error.message;
    }
    if (!(drawn.length && window.Plotly)) {
      return this.#wanted.entries.length ? "Loading…" : "Every line is hidden.";
    }
    const diverged = drawn.filter(({ line }) => line.diverged_at !== undefined);
    const labels = diverged.map(({ entry }) => entry.label).join("; ");
    const caveats = new Set(drawn.map(({ line }) => line.caveat));
    const isBelowZero = (value) => value !== null && value <= 0;
    if (this.#wanted.view.isLog && drawn.some(({ values }) => values.some(isBelowZero))) {
      caveats.add("A log scale cannot show the values of 0 or less.");
    }
    return [...caveats, labels && `✕ NaN or infinite: ${labels}`].filter(Boolean).join(" ");
  }

  /** A new drawing would end a drag, so it waits until the button is released. */
  #onPress(event) {
    this.#onPointer(event);
    this.#isDragging = true;
    const ended = new AbortController();
    const release = () => {
      ended.abort();
      setTimeout(() => {
        this.#isDragging = false;
        this.#draw();
      });
    };
    for (const name of ["pointerup", "pointercancel"]) {
      addEventListener(name, release, { signal: ended.signal });
    }
  }

  #onPointer({ clientX, clientY }) {
    const { left, bottom, width, height } = this.#cursor.node.getBoundingClientRect();
    this.#cursor.moveTo((clientX - left) / width, (bottom - clientY) / height);
  }

  #onKey(event) {
    const action = {
      ArrowLeft: () => this.#cursor.moveBy(-CURSOR_STEP),
      ArrowRight: () => this.#cursor.moveBy(CURSOR_STEP),
      "+": () => this.#zoomBy(0.5),
      "=": () => this.#zoomBy(0.5),
      "-": () => this.#zoomBy(2),
      0: resetZoom,
    }[event.key];
    if (action && !(event.ctrlKey || event.metaKey || event.altKey)) {
      event.preventDefault();
      action();
    }
  }

  #zoomBy(factor) {
    const range = this.#wanted.view.xRange ?? this.#plot.layout?.xaxis.range;
    if (range) {
      const middle = this.#cursor.x ?? (range[0] + range[1]) / 2;
      zoomTo(
        this.#metric,
        range.map((end) => middle + factor * (end - middle)),
      );
    }
  }

  #onZoom(changes) {
    const isMoved = (axis) => Object.keys(changes).some((key) => key.startsWith(`${axis}.range`));
    const rangeOf = (axis) => (isMoved(axis) ? this.#plot.layout[axis].range : undefined);
    if (changes["xaxis.autorange"] || changes["yaxis.autorange"]) {
      resetZoom();
    } else {
      zoomTo(this.#metric, rangeOf("xaxis"), rangeOf("yaxis"));
    }
  }
}

function layoutOf({ axis, isLog, xRange, yRange }) {
  const within = (range) => (range ? { range: [...range] } : { autorange: true });
  return {
    margin: MARGIN,
    showlegend: false,
    hovermode: false,
    xaxis: {
      type: "linear",
      exponentformat: "SI",
      ticksuffix: axis === "time" ? " s" : "",
      ...within(xRange),
    },
    yaxis: { type: isLog ? "log" : "linear", minorloglabels: "complete", ...within(yRange) },
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
  };
}
