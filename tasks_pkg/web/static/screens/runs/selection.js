// Keeps the selected jobs, and offers what can be done with them.
import { address, adjust, listParam, param } from "../../core/address.js";
import { h } from "../../core/dom.js";
import { count, counted } from "../../core/format.js";
import { redraw } from "../../core/redraw.js";
import { deleteAll, resumeAll, stopAll, tagAll } from "../../parts/bulk.js";
import { button } from "../../parts/controls.js";
import { toast } from "../../parts/dialog.js";

const MOST_SELECTED = 1000;

/** Only the rows on the page count, so that no action reaches a job which is out of sight. */
export function selectedJobs(rows) {
  const shown = new Set(rows.flatMap((row) => row.jobs));
  return new Set(listParam("selected").filter((job) => shown.has(job)));
}

export function selectBox(jobs, selected, label) {
  const checked = jobs.every((job) => selected.has(job));
  const onchange = () => {
    const others = [...selected].filter((job) => !jobs.includes(job));
    select(checked ? others : [...others, ...jobs]);
  };
  return h("input", { type: "checkbox", checked, onchange, "aria-label": label });
}

export function selectionBar(rows) {
  const jobs = [...selectedJobs(rows)];
  if (!jobs.length) {
    return null;
  }
  const what = counted(jobs.length, "job");
  return h(
    "div.selection",
    { role: "toolbar", "aria-label": "Selection" },
    h("strong", `${what} selected`),
    h("a.button.primary", { href: address("/compare", { jobs, over: param("over") }) }, "Compare"),
    jobs.length === 2 &&
      h("a.button", { href: address("/compare", { jobs, tab: "diff" }) }, "Diff"),
    button("Stop", () => stopAll(jobs, what)),
    button("Resume", () => resumeAll(jobs)),
    button("Tag", () => tagAll(jobs, what)),
    button("Delete", () => deleteAll(jobs, what, () => select([]))),
    button("Clear", () => select([]), { class: "plain" }),
  );
}

function select(jobs) {
  if (jobs.length <= MOST_SELECTED) {
    adjust({ selected: jobs });
  } else {
    toast(
      `A selection can have ${count(MOST_SELECTED)} jobs. For more, use a batch's buttons.`,
      "problem",
    );
    redraw();
  }
}
