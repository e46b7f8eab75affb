// Plots a metric against each parameter, and against all of them in parallel coordinates.
import { figure } from "../../charts/figure.js";
import { h } from "../../core/dom.js";
import { menu } from "../../parts/controls.js";
import { card } from "../../parts/pieces.js";
import { empty, loading } from "../../parts/states.js";

export function resultsTab({ metrics, params, plots }, isOutdated) {
  const goals = metrics.flatMap((name) => [name, `${name}:min`, `${name}:max`]);
  const choices = goals.map((goal, index) => [index ? goal : "", goal]);
  const controls = h(
    "div.toolbar",
    metrics.length > 0 && menu("goal", "Metric", choices),
    h("p.quiet", "Only completed jobs count. Click a point to open its job."),
  );
  if (!plots) {
    const advice = "A job appears here once it has completed with a value of this metric.";
    return [controls, isOutdated ? loading() : empty("No results yet", advice)];
  }
  if (!params.length) {
    return [controls, empty("No parameter differs", "Choose a sweep, or widen the search.")];
  }
  const scatters = plots.scatters.map((content, index) => {
    const title = `${plots.goal} against ${params[index]}`;
    return card(title, figure(title, content));
  });
  return [
    controls,
    card("Parallel coordinates", figure(`parallel ${plots.goal} ${params}`, plots.parallel)),
    h("div.cards", scatters),
  ];
}
