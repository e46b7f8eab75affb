// Shows each owner's share of the pool now, and their use over the last week.
import { address } from "../../core/address.js";
import { h } from "../../core/dom.js";
import { counted, metric } from "../../core/format.js";
import { live } from "../../core/live.js";
import { card, grid } from "../../parts/pieces.js";

const RULES = {
  fair: "The next free slot or GPU goes to the waiting owner with the smallest share.",
  fifo: "Jobs go by priority and age, whoever owns them.",
};

export function ownersCard() {
  const { owners = [], order } = live("/sharing", {}, { periodMs: 3000 }).data ?? {};
  const mostHours = (name) => Math.max(...owners.map((owner) => owner[name]));
  const week = (owner, name) => gauge(owner[name] / (mostHours(name) || 1), hours(owner[name]));
  const rows = owners.map((owner) => [
    owner.name ? h("a", { href: address("/", { owner: owner.name }) }, owner.name) : "(no owner)",
    gauge(owner.share, `${Math.round(100 * owner.share)}%`),
    slotsAndGpus(owner.held.slots, owner.held.gpus || null),
    slotsAndGpus(owner.quota.slots, owner.quota.gpus) || h("span.quiet", "none"),
    week(owner, "slot_hours"),
    week(owner, "gpu_hours"),
  ]);
  const titles = [
    "Owner",
    "Share now",
    "Holds",
    "Quota",
    "Slots, last 7 days",
    "GPUs, last 7 days",
  ];
  return rows.length > 0 && card("Owners", grid(titles, rows), h("p.quiet", RULES[order]));
}

function gauge(fraction, text) {
  const part =
    fraction > 0 && h("span", { "data-status": "running", style: `width: ${100 * fraction}%` });
  return h("div.gauge", h("div.bar", { "aria-hidden": "true" }, part), text);
}

function slotsAndGpus(slots, gpus) {
  const parts = [
    slots !== null && counted(slots, "slot"),
    gpus !== null && counted(Number(gpus.toFixed(2)), "GPU"),
  ];
  return parts.filter(Boolean).join(", ");
}

function hours(number) {
  return number > 0 && number < 0.1 ? "under 0.1 h" : `${metric(Number(number.toFixed(1)))} h`;
}
