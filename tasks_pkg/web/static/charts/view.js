// Reads and changes how curves are shown: the axes, the smoothing and the zoom.
import { adjust, change, listParam, param, paramNames } from "../core/address.js";
import { h } from "../core/dom.js";
import { button, searchBox, segments } from "../parts/controls.js";

const Y_RANGE = "y.";
const STRONGEST_SMOOTHING = 0.99;

export function curveView(metric) {
  return {
    axis: param("axis") === "time" ? "time" : "step",
    isLog: param("scale") === "log",
    smoothing: smoothing(),
    xRange: rangeParam("zoom"),
    yRange: rangeParam(Y_RANGE + metric),
  };
}

/** All charts share the range of their x axis. A range that is undefined stays as it is. */
export function zoomTo(metric, xRange, yRange) {
  const ranges = Object.entries({ zoom: xRange, [Y_RANGE + metric]: yRange });
  const given = ranges.filter(([, range]) => range !== undefined);
  const short = (number) => Number(number.toPrecision(12));
  change(Object.fromEntries(given.map(([name, range]) => [name, range.map(short)])));
}

export function resetZoom() {
  change({ zoom: "", ...withoutYRanges() });
}

export function viewControls() {
  const noYRanges = withoutYRanges();
  const noZoom = { zoom: "", ...noYRanges };
  const isZoomed = Object.keys(noZoom).some(param);
  const slider = h("input", {
    type: "range",
    min: 0,
    max: STRONGEST_SMOOTHING,
    step: 0.01,
    value: smoothing(),
    onchange: (event) => adjust({ smoothing: Number(event.target.value) || "" }),
  });
  return h(
    "div.toolbar",
    searchBox("metrics", "Filter metrics", "Filter metrics"),
    h("label.slider", h("span", "Smoothing"), slider, h("output", smoothing().toFixed(2))),
    segments(
      "axis",
      "X axis",
      [
        ["", "Step"],
        ["time", "Time"],
      ],
      noZoom,
    ),
    segments(
      "scale",
      "Y scale",
      [
        ["", "Linear"],
        ["log", "Log"],
      ],
      noYRanges,
    ),
    button("Reset zoom", resetZoom, { disabled: !isZoomed }),
  );
}

function withoutYRanges() {
  const names = paramNames().filter((name) => name.startsWith(Y_RANGE));
  return Object.fromEntries(names.map((name) => [name, ""]));
}

function smoothing() {
  return Math.max(0, Math.min(STRONGEST_SMOOTHING, Number(param("smoothing")) || 0));
}

function rangeParam(name) {
  const ends = listParam(name).map(Number);
  return ends.length === 2 && ends.every(Number.isFinite) && ends[0] < ends[1] ? ends : null;
}
