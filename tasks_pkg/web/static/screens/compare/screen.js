// The Compare screen: the curves of a batch, a search or a selection, their results, and a diff.
import { changed, listParam, param } from "../../core/address.js";
import { h } from "../../core/dom.js";
import { counted } from "../../core/format.js";
import { live } from "../../core/live.js";
import { tabs } from "../../parts/controls.js";
import { scope, scopeControls, scopePeriodMs } from "../../parts/scope.js";
import { empty, notice, whenLoaded } from "../../parts/states.js";
import { curvesTab } from "./curves.js";
import { diffTab } from "./diff.js";
import { resultsTab } from "./results.js";

const TABS = [
  ["", "Curves"],
  ["results", "Parameters"],
  ["diff", "Diff"],
];
const VIEWS = { results: resultsTab, diff: diffTab };

export function compareScreen() {
  const plots = param("tab") === "results" ? { plots: true, goal: param("goal") } : {};
  // A job's output may bring a new metric.
  const outputOf = ({ entries }) => entries.flatMap(({ jobs }) => jobs);
  const chosen = { ...scope(), jobs: listParam("jobs") };
  const comparison = live(
    "/comparison",
    { ...chosen, ...plots },
    { outputOf, periodMs: scopePeriodMs() },
  );
  const content = h(
    "div.stack",
    h("div.heading", h("h1", "Compare"), h("div.chips", chips())),
    scopeControls(comparison.data?.params ?? []),
    tabs(TABS),
    whenLoaded(comparison, (data) => view(data, comparison.isOutdated)),
  );
  return { title: "Compare", content };
}

function view(comparison, isOutdated) {
  if (!comparison.entries.length) {
    const advice = "Widen the search, or choose a batch or some jobs in Runs.";
    return empty("No job to compare", advice, h("a", { href: "/" }, "Go to Runs"));
  }
  const tab = Object.hasOwn(VIEWS, param("tab")) ? VIEWS[param("tab")] : curvesTab;
  return [comparison.caveats.map((text) => notice(text)), tab(comparison, isOutdated)];
}

/** Name the batch and the selection, each with a link that drops it. */
function chips() {
  const [batch, jobs] = [param("batch"), listParam("jobs")];
  const batchName = batch && live(`/batches/${encodeURIComponent(batch)}`).data?.name;
  return [
    batch && chip("batch", `Batch ${batchName ?? batch}`),
    jobs.length > 0 && chip("jobs", counted(jobs.length, "selected job")),
  ];
}

function chip(name, text) {
  const drop = { href: changed({ [name]: "" }), "aria-label": `Do not limit to: ${text}` };
  return h("span.chip", text, h("a", drop, "×"));
}
