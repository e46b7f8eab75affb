// The Job screen: one job's state, with tabs for all that it has.
import { address, param } from "../../core/address.js";
import { h } from "../../core/dom.js";
import { duration } from "../../core/format.js";
import { live } from "../../core/live.js";
import { retain } from "../../core/redraw.js";
import { tabs } from "../../parts/controls.js";
import { badge, tagList } from "../../parts/pieces.js";
import { prose, whenLoaded } from "../../parts/states.js";
import { jobActions } from "./actions.js";
import { environmentTab } from "./environment.js";
import { codeTab, filesTab } from "./files.js";
import { logTab } from "./log.js";
import { overviewTab } from "./overview.js";

const TABS = [
  ["", "Overview"],
  ["log", "Log"],
  ["files", "Files"],
  ["code", "Code"],
  ["environment", "Environment"],
];
const VIEWS = { log: logTab, files: filesTab, code: codeTab, environment: environmentTab };

export function jobScreen(id) {
  // The address may have only the start of an id. A queued job's `why` depends on other jobs.
  const known = retain(`job ${id}`, () => ({ about: null }));
  const answer = live(`/jobs/${id}`, {}, { about: known.about, periodMs: 3000 });
  const job = answer.data;
  known.about = job && job.status !== "queued" ? [job.id] : null;
  const content = [
    whenLoaded(answer, view),
    answer.error?.status === 404 && h("p.centred", h("a", { href: "/" }, "Go to Runs")),
  ];
  return { title: job ? `${job.name} (${job.status})` : "Job", content };
}

function view(job) {
  const tab = Object.hasOwn(VIEWS, param("tab")) ? VIEWS[param("tab")] : overviewTab;
  const details = [
    h("span.id", job.id),
    job.elapsed !== null && h("span", duration(job.elapsed)),
    job.owner && h("span", job.owner),
    job.batch && h("a", { href: address("/", { batch: job.batch }) }, "Its batch"),
  ];
  return [
    h(
      "div.heading",
      h(
        "div",
        h(
          "div.title",
          h("h1", job.name),
          badge(job.status),
          job.cached && h("span.tag", "cached"),
          tagList(job.tags),
        ),
        h("p.details.quiet", details),
      ),
      jobActions(job),
    ),
    h("p.why", { "data-status": job.status }, prose(job.why)),
    tabs(TABS, { path: "", filter: "" }),
    h("div.stack", { key: param("tab") }, tab(job)),
  ];
}
