// Shows a job's traceback, curves, values, attempts and use of resources.
import { curveBoard } from "../../charts/board.js";
import { colourOf } from "../../charts/colours.js";
import { address, changed } from "../../core/address.js";
import { h } from "../../core/dom.js";
import * as format from "../../core/format.js";
import { live } from "../../core/live.js";
import { card, facts, grid, jobLink } from "../../parts/pieces.js";
import { prose } from "../../parts/states.js";

const LONGEST_RESULT = 20_000;

export function overviewTab(job) {
  const line = { key: job.id, label: job.name, jobs: [job.id], colour: colourOf(0) };
  const isFlat = (name) => job.metrics[name].min === job.metrics[name].max;
  const metrics = Object.keys(job.metrics).sort((a, b) => isFlat(a) - isFlat(b));
  const hasEnded = ["completed", "failed"].includes(job.status);
  return h(
    "div.overview",
    h(
      "div.stack",
      job.status === "failed" && traceback(job),
      (metrics.length > 0 || !hasEnded) && curveBoard([line], metrics),
      job.result !== null && result(job),
      job.attempts.length > 0 && attempts(job),
    ),
    h(
      "div.stack",
      job.note && card("Note", h("p.lines", job.note)),
      Object.keys(job.params).length > 0 && card("Parameters", values(job.params)),
      metrics.length > 0 && metricTable(job),
      resources(job),
      about(job),
    ),
  );
}

function traceback({ id }) {
  const text = live(`/jobs/${id}/traceback`, {}, { about: [id], periodMs: Infinity }).data?.text;
  return text ? card("Traceback", h("pre.text", { tabindex: 0 }, text)) : null;
}

function result(job) {
  const text = JSON.stringify(job.result, null, 2);
  const rest = text.length > LONGEST_RESULT && `\n… For the rest: jobyard show ${job.id} --json`;
  return card("Result", h("pre.text", { tabindex: 0 }, text.slice(0, LONGEST_RESULT), rest));
}

function values(named) {
  return facts(
    Object.entries(named).map(([name, value]) => [name, h("span", format.value(value))]),
  );
}

function metricTable(job) {
  const rows = Object.entries(job.metrics).map(([name, { last, min, max }]) => [
    name,
    ...[last, min, max].map(format.metric),
  ]);
  return card("Metrics", grid(["Name", "Last", "Min", "Max"], rows));
}

function attempts(job) {
  const rows = job.attempts.map(({ number, worker, started, ended, cause, detail }) => [
    h(
      "a",
      { href: changed({ tab: "log", attempt: number, at: "" }), title: "Its log" },
      `#${number}`,
    ),
    worker,
    format.time(started),
    ended && format.duration(ended - started),
    [(cause ?? "running").replaceAll("_", " "), detail && h("p.quiet.lines", prose(detail))],
  ]);
  return card("Attempts", grid(["Log", "Worker", "Started", "Took", "Outcome"], rows));
}

function resources(job) {
  const isActive = ["running", "stopping"].includes(job.status);
  const options = { about: [], periodMs: 3000 };
  const [holding] = (isActive && live(`/jobs/${job.id}/holding`, {}, options).data) || [];
  const amounts = (held = {}) =>
    Object.entries(held)
      .map(([name, number]) => {
        const amount = format.amount(name, number);
        return name === "cpus" ? amount : `${amount} of ${name.replace("gpu", "GPU")}`;
      })
      .join(", ");
  const peak = (name) => {
    const most = Math.max(0, ...job.attempts.map((attempt) => attempt[name]));
    return most > 0 && format.size(most);
  };
  const stages = job.stages.map(({ name, seconds }) => [`Stage ${name}`, format.duration(seconds)]);
  return card(
    "Resources",
    facts([
      ["Requests", job.needs ?? "only a slot"],
      ["Reserved", amounts(holding?.reserved)],
      ["Uses now", amounts(holding?.used)],
      ["Peak memory", peak("peak")],
      ["Peak on a GPU", peak("gpu_peak")],
      ...stages,
    ]),
  );
}

function about(job) {
  const diff = address("/compare", { jobs: [job.parent, job.id], tab: "diff" });
  return card(
    "About",
    facts([
      ["Runs", h("code", job.target)],
      ["Queue", `${job.queue}, ${job.priority} priority`],
      ["Project", job.project],
      ["Submitted", format.time(job.created)],
      ["Clone of", job.parent && [jobLink(job.parent), " · ", h("a", { href: diff }, "diff")]],
      ["Result of", job.source && jobLink(job.source)],
      ["After", job.after.length > 0 && job.after.slice(0, 20).map(dependency)],
      ["Secrets", job.secrets.join(", ")],
    ]),
  );
}

function dependency(text) {
  const [kind, id] = text.split(" ");
  const href = { job: `/jobs/${id}`, batch: address("/", { batch: id }) }[kind] ?? "/pool";
  return h("div", h("a", { href }, text));
}
