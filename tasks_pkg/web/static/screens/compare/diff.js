// Shows what differs between two jobs.
import { param } from "../../core/address.js";
import { h } from "../../core/dom.js";
import * as format from "../../core/format.js";
import { live } from "../../core/live.js";
import { menu } from "../../parts/controls.js";
import { card, grid, jobLink } from "../../parts/pieces.js";
import { empty, notice, whenLoaded } from "../../parts/states.js";

const SECTIONS = {
  params: "Parameters",
  metrics: "Last values",
  run: "Run",
  configs: "Configs",
  options: "Options",
  packages: "Packages",
  code: "Code",
};
const LINE_CLASSES = { "+": "added", "-": "removed", "@": "quiet" };

export function diffTab({ entries }) {
  const jobs = entries.flatMap(({ jobs, label }) => jobs.map((id) => [id, `${label} (${id})`]));
  if (jobs.length < 2) {
    return empty("A diff needs two jobs", "Select two in Runs, or widen the search.");
  }
  const choices = (index) => [["", jobs[index][1]], ...jobs.toSpliced(index, 1)];
  const [a, b] = [param("a") || jobs[0][0], param("b") || jobs[1][0]];
  const path = `/jobs/${encodeURIComponent(a)}/diff/${encodeURIComponent(b)}`;
  return [
    h("div.toolbar", menu("a", "From", choices(0)), menu("b", "To", choices(1))),
    whenLoaded(live(path, {}, { about: [a, b], periodMs: Infinity }), differences),
  ];
}

function differences(diff) {
  const sections = Object.keys(SECTIONS).filter((name) => Object.keys(diff[name]).length);
  return [
    diff.caveats.map((text) => notice(text)),
    h(
      "div.stack.diff",
      sections.map((name) => section(name, diff)),
    ),
    !sections.length && empty("These jobs do not differ"),
  ];
}

function section(name, diff) {
  const changes = Object.entries(diff[name]);
  const show = (value) => {
    if (value === null) {
      return h("span.quiet", name === "metrics" ? "none, or not finite" : "none");
    }
    return name === "metrics" ? format.metric(value) : format.value(value);
  };
  const rows = changes
    .filter(([, { patch }]) => !patch)
    .map(([key, { a, b }]) => [key, show(a), show(b)]);
  return card(
    SECTIONS[name],
    rows.length > 0 && grid(["Name", jobLink(diff.a), jobLink(diff.b)], rows),
    changes.map(([key, { patch }]) => patch && [h("h3", key), h("pre.text", patchLines(patch))]),
  );
}

function patchLines(patch) {
  const lines = patch.split("\n").slice(2, -1);
  return lines.map((line) => h("div", { class: LINE_CLASSES[line[0]] }, line));
}
