// Shows a queue, with why its first jobs wait.
import { address } from "../../core/address.js";
import { put } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { count, counted } from "../../core/format.js";
import { button } from "../../parts/controls.js";
import { perform } from "../../parts/dialog.js";
import { badge, namedJobLink } from "../../parts/pieces.js";
import { prose } from "../../parts/states.js";

export function queueCard({ name, paused, slots, queued, first_jobs: firstJobs }, isCounted) {
  const pause = () => perform(() => put(`/queues/${name}/pause`, { paused: !paused }));
  const href = address("/", { search: `job.queue='${name}'`, status: "queued" });
  const waiting = firstJobs.map((job) =>
    h(
      "li",
      { key: job.id, "data-row": job.id },
      namedJobLink(job.id, job.name),
      job.owner && h("span.quiet", ` · ${job.owner}`),
      h("p.quiet.lines", prose(job.why)),
    ),
  );
  return h(
    "section.card",
    { key: name, "aria-label": `Queue ${name}` },
    h(
      "div.heading",
      h(
        "div.title",
        h("h2", name),
        paused && badge("stopping", "paused"),
        h("a", { href }, `${isCounted ? "" : "at least "}${count(queued)} queued`),
        h("span.quiet", counted(slots, "slot")),
      ),
      button(paused ? "Unpause" : "Pause", pause, {
        key: "pause",
        title: "A paused queue starts no jobs. Those that are running go on.",
      }),
    ),
    waiting.length ? h("ol.waiting", waiting) : h("p.quiet", "No job is waiting."),
  );
}
