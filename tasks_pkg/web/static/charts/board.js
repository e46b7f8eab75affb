// Draws a chart for each metric, under the controls that they share.
import { param } from "../core/address.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { retain } from "../core/redraw.js";
import { empty, notice } from "../parts/states.js";
import { CurveChart } from "./curve_chart.js";
import { curveView, viewControls } from "./view.js";

const MOST_CHARTS = 24;

export function curveBoard(entries, metrics, highlighted = null) {
  if (!metrics.length) {
    return empty(
      "No metrics yet",
      "Curves appear here as they are logged: by `current_job().log(loss=…)`, by TensorBoard or Lightning, or by a pattern such as `-m 'loss=loss (\\S+)'`.",
    );
  }
  // A chart keeps its place when more metrics turn up.
  const order = retain("order of charts", () => new Set());
  for (const metric of metrics) {
    order.add(metric);
  }
  const words = param("metrics")
    .toLowerCase()
    .split(/[\s,|]+/)
    .filter(Boolean);
  const isWanted = (name) =>
    !words.length || words.some((word) => name.toLowerCase().includes(word));
  const matching = [...order].filter((name) => metrics.includes(name) && isWanted(name));
  const charts = matching.slice(0, MOST_CHARTS).map((metric) => {
    const chart = retain(`chart ${location.pathname} ${metric}`, () => new CurveChart(metric));
    chart.show(entries, curveView(metric), highlighted);
    return chart.node;
  });
  const hidden = matching.length - charts.length;
  return [
    viewControls(),
    h("div.charts", charts),
    !charts.length && empty("No metric matches", "Clear the filter to see them all."),
    hidden > 0 && notice(`${count(hidden)} more metrics have no chart. Filter to reach them.`),
  ];
}
