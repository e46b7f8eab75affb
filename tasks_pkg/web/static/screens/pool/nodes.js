// Shows a node: who holds what of each resource, and its workers.
import { colourOf } from "../../charts/colours.js";
import { put } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { amount, resourceName } from "../../core/format.js";
import { button } from "../../parts/controls.js";
import { perform } from "../../parts/dialog.js";
import { badge, namedJobLink } from "../../parts/pieces.js";
import { notice } from "../../parts/states.js";

const LOOKS_OF_STATES = { busy: "running", idle: "completed", unwell: "failed" };

export function nodeCard(node, pool) {
  const workers = pool.workers.filter((worker) => worker.node === node.name);
  const holdings = pool.holdings
    .filter((holding) => holding.node === node.name)
    .map((holding, index) => ({ ...holding, colour: colourOf(index) }));
  const name = workers[0]?.host ?? node.name;
  return h(
    "section.card.node",
    { key: node.name, "aria-label": `Node ${name}` },
    h("h2", name),
    Object.entries(node.resources).map(([name, resource]) => meter(name, resource, holdings)),
    workers.map((worker) => workerRows(worker, holdings)),
  );
}

/** A job's part of the bar is what it has reserved or what it uses, whichever is more. */
function meter(name, { capacity, reserved, used, free }, holdings) {
  const show = (number) => (name === "cpus" ? Number(number.toFixed(2)) : amount(name, number));
  const parts = holdings.map((holding) => {
    const held = Math.max(holding.reserved[name] ?? 0, holding.used[name] ?? 0);
    const share = capacity ? held / capacity : Number(name in holding.reserved);
    const style = `width: ${100 * share}%; background: ${holding.colour}`;
    return share > 0 && h("span", { style, title: `${holding.name}: ${amount(name, held)}` });
  });
  const figures = [
    `${show(reserved)} reserved`,
    used !== null && `${show(used)} used`,
    capacity && `${show(free)} of ${show(capacity)} free`,
  ];
  const text = figures.filter(Boolean).join(" · ");
  return h(
    "div.meter",
    h("b", resourceName(name)),
    h("span.quiet", text),
    h("div.bar", { role: "img", "aria-label": text }, parts),
  );
}

function workerRows(worker, holdings) {
  const isDraining = worker.state.startsWith("drain");
  const drain = () => perform(() => put(`/workers/${worker.id}/drain`, { draining: !isDraining }));
  const load = `${worker.jobs.length}/${worker.slots} slots · ${worker.queues.join(", ")}`;
  const own = holdings.filter((holding) => holding.worker === worker.name);
  return h(
    "div.worker",
    { key: worker.id },
    h(
      "div.heading",
      h(
        "div.title",
        h("b", worker.name),
        badge(LOOKS_OF_STATES[worker.state] ?? "stopped", worker.state),
        h("span.quiet", load),
      ),
      button(isDraining ? "Undrain" : "Drain", drain, {
        key: "drain",
        title: "A drained worker finishes its jobs and takes no more.",
      }),
    ),
    worker.problem && notice(worker.problem, "problem"),
    h("ul.holdings", own.map(holdingRow)),
  );
}

function holdingRow({ job, name, owner, reserved, used, colour }) {
  const held = Object.entries({ ...used, ...reserved }).map(([resource, number]) => {
    const text = amount(resource, number);
    return resource.startsWith("gpu") ? `${text} of ${resourceName(resource)}` : text;
  });
  return h(
    "li",
    { key: job, "data-row": job },
    h("i.swatch", { style: `background: ${colour}` }),
    namedJobLink(job, name),
    h("span.quiet", [owner, ...held].filter(Boolean).join(" · ")),
  );
}
