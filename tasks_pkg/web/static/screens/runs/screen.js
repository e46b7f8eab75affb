// The Runs screen: the table of jobs, beside the batches.
import { address, changed, listParam, param } from "../../core/address.js";
import { h } from "../../core/dom.js";
import { count } from "../../core/format.js";
import { live } from "../../core/live.js";
import { searchBox } from "../../parts/controls.js";
import { scope, scopeControls, scopeLink, scopePeriodMs } from "../../parts/scope.js";
import { empty, notice, whenLoaded } from "../../parts/states.js";
import { batchHeading, batchList } from "./batches.js";
import { selectionBar } from "./selection.js";
import { runsTable } from "./table.js";

export function runsScreen() {
  const layout = { sort: param("sort"), columns: listParam("columns"), page: param("page") };
  const jobsIn = ({ rows }) => rows.flatMap((row) => row.jobs);
  const table = live(
    "/table",
    { ...scope(), ...layout },
    { outputOf: jobsIn, periodMs: scopePeriodMs() },
  );
  const params = table.data?.columns.filter(({ kind }) => kind === "param") ?? [];
  const controls = scopeControls(
    params.map(({ name }) => name),
    searchBox("columns", "Columns", "Columns:  lr, loss:min"),
    h("a.button.primary", { href: scopeLink("/compare") }, "Compare"),
  );
  const content = h(
    "div.with-sidebar",
    batchList(),
    h(
      "div.stack",
      batchHeading(),
      controls,
      whenLoaded(table, results),
      selectionBar(table.data?.rows ?? []),
      wayOut(table.error),
    ),
  );
  return { title: "Runs", content };
}

function wayOut(error) {
  const plain = address("/", { batch: error?.status === 400 ? param("batch") : "" });
  return error && !error.mayPass && h("p.centred", h("a", { href: plain }, "Reset this view"));
}

function results(table) {
  if (!table.rows.length) {
    return nothingFound();
  }
  const shared = Object.entries(table.shared_params).map(([name, text]) => `${name}=${text}`);
  return [
    table.caveats.map((text) => notice(text)),
    runsTable(table),
    h(
      "div.table-footer",
      h(
        "p.quiet",
        { title: shared.join(" ") },
        shared.length > 0 && `Same in all: ${shared.join("  ")}`,
      ),
      pager(table),
    ),
  ];
}

function nothingFound() {
  const { search, status, batch, owner } = scope();
  if (param("page")) {
    return empty("This page is empty", h("a", { href: changed({ page: "" }) }, "Go to the first"));
  }
  if (search || status.length || batch || owner) {
    return empty(
      "No job matches",
      "A job must meet every condition. A bare word is looked for in names.",
      h("a", { href: "/" }, "Show all runs"),
    );
  }
  return empty(
    "No jobs yet",
    "Submit one, and it appears here at once:",
    "`jobyard run -- python train.py`",
  );
}

function pager({ first_row: first, rows, has_more: hasMore }) {
  const page = Number(param("page")) || 1;
  const link = (to, text) =>
    h("a.button", { href: changed({ page: to > 1 ? to : "", selected: "" }) }, text);
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    h("span.quiet", `Rows ${count(first)}–${count(first + rows.length - 1)}`),
    page > 1 && link(page - 1, "Previous"),
    hasMore && link(page + 1, "Next"),
  );
}
