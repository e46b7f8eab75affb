// The Pool screen: the doctor's findings, the owners, the nodes, the queues and the shard sets.
import { h } from "../../core/dom.js";
import { count, counted, metric } from "../../core/format.js";
import { live } from "../../core/live.js";
import { badge, card, grid, progressBar } from "../../parts/pieces.js";
import { empty, prose, whenLoaded } from "../../parts/states.js";
import { findings } from "./doctor.js";
import { nodeCard } from "./nodes.js";
import { ownersCard } from "./owners.js";
import { queueCard } from "./queues.js";

export function poolScreen() {
  const pool = live("/pool", {}, { periodMs: 3000 });
  const content = h(
    "div.stack",
    h("div.heading", h("div", h("h1", "Pool"), h("p.quiet", pool.data && summary(pool.data)))),
    findings(),
    ownersCard(),
    whenLoaded(pool, view),
    shardSets(),
  );
  return { title: "Pool", content };
}

function summary({ nodes, workers, holdings }) {
  const slots = workers.reduce((sum, worker) => sum + worker.slots, 0);
  const busy = `${counted(holdings.length, "job")} running in ${counted(slots, "slot")}`;
  return `${counted(nodes.length, "node")} · ${busy}`;
}

function view(pool) {
  const nodes = pool.nodes.length
    ? h(
        "div.cards",
        pool.nodes.map((node) => nodeCard(node, pool)),
      )
    : empty("No worker is alive", "Start one with `jobyard worker`, or `jobyard up`.");
  const queues = pool.queues.length
    ? pool.queues.map((queue) => queueCard(queue, pool.counts_all_queued))
    : empty("No queues", "A queue exists as soon as a job or a worker names it.");
  return h(
    "div.nodes-and-queues",
    h("div.stack", h("h2.section", "Nodes"), nodes),
    h("div.stack", h("h2.section", "Queues"), queues),
  );
}

function shardSets() {
  const rows = (live("/shards").data ?? []).map(
    ({ id, finished, todo, doing, done, failed, counters }) => [
      h("span.id", id),
      finished ? badge(failed ? "failed" : "completed") : badge("running", "open"),
      progressBar({ completed: done, failed, running: doing, queued: todo }, `${done} done`),
      ...[todo, doing, done, failed].map(count),
      Object.entries(counters)
        .map(([name, total]) => `${name}=${metric(total)}`)
        .join(" "),
    ],
  );
  const titles = ["Set", "State", "Progress", "To do", "Doing", "Done", "Failed", "Counters"];
  const advice = h("p.quiet", prose("`jobyard shards ID` says why a set's shards have failed."));
  return rows.length > 0 && card("Shard sets", grid(titles, rows), advice);
}
