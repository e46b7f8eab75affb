// Lists the batches with their progress, and heads the table with the chosen one.
import { address, changed, go, param } from "../../core/address.js";
import { put } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { count, time } from "../../core/format.js";
import { live } from "../../core/live.js";
import { deleteAll, resumeAll, stopAll } from "../../parts/bulk.js";
import { button } from "../../parts/controls.js";
import { perform } from "../../parts/dialog.js";
import { progressBar } from "../../parts/pieces.js";

const AT_FIRST = 20;
const AT_MOST = 1000;

export function batchList() {
  const limit = Math.min(AT_MOST, Number(param("batches")) || AT_FIRST);
  const batches = live("/batches", { limit }).data ?? [];
  const hasMore = batches.length >= limit && limit < AT_MOST;
  return h(
    "nav.sidebar.batches",
    { "aria-label": "Batches" },
    h("a.batch", { href: "/", "aria-current": !param("batch") && "true" }, h("b", "All runs")),
    batches.length > 0 && h("h2", "Batches"),
    batches.map(batchLink),
    hasMore && h("a.batch.quiet", { href: changed({ batches: 5 * limit }) }, "Older batches"),
  );
}

export function batchHeading() {
  if (!param("batch")) {
    return h("div.heading", h("h1", "Runs"));
  }
  const batch = live(`/batches/${encodeURIComponent(param("batch"))}`).data;
  if (!batch) {
    return h("div.heading", h("h1", "Batch"), h("a", { href: "/" }, "Show all runs"));
  }
  const { id, name, counts, paused } = batch;
  const what = `all ${count(sizeOf(batch))} jobs of ${name}`;
  const isUnfinished = counts.queued + counts.running + counts.created > 0;
  const pause = () => perform(() => put(`/batches/${id}/pause`, { paused: !paused }));
  return h(
    "div.heading",
    h("div", h("h1", name), h("p.quiet", `${batch.summary} · submitted ${time(batch.created)}`)),
    h(
      "div.buttons",
      (isUnfinished || paused) && button(paused ? "Unpause" : "Pause", pause, { key: "pause" }),
      isUnfinished && button("Stop batch", () => stopAll([id], `the unfinished jobs of ${name}`)),
      counts.failed + counts.stopped > 0 && button("Resume batch", () => resumeAll([id])),
      button("Delete batch", () => deleteAll([id], what, () => go("/"))),
    ),
  );
}

function batchLink(batch) {
  const { id, name, counts, summary, paused } = batch;
  const ended = counts.completed + counts.failed + counts.stopped;
  const href = address("/", { batch: id, batches: param("batches") });
  return h(
    "a.batch",
    {
      key: id,
      href,
      title: `${name}: ${summary}`,
      "aria-current": [id, name].includes(param("batch")) && "true",
    },
    h("b", name),
    h("span.quiet", paused && "paused · ", `${count(ended)}/${count(sizeOf(batch))}`),
    progressBar(counts, summary),
    h("span.quiet", batch.owner && `${batch.owner} · `, time(batch.created)),
  );
}

function sizeOf({ counts }) {
  return Object.values(counts).reduce((sum, number) => sum + number, 0);
}
