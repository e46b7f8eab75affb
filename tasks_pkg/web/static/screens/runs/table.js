// Draws the table of jobs or of groups, whose headings sort it.
import { address, changed, param } from "../../core/address.js";
import { h } from "../../core/dom.js";
import { time } from "../../core/format.js";
import { badge, namedJobLink, tagList } from "../../parts/pieces.js";
import { selectBox, selectedJobs } from "./selection.js";

export function runsTable({ columns, rows }) {
  const hasStatus = rows[0].status !== null;
  const isAdded = (field) =>
    hasStatus && !param("columns") && !columns.some(({ name }) => name === field);
  const [hasOwner, hasDate] = [isAdded("owner"), isAdded("created")];
  const selected = selectedJobs(rows);
  const everyJob = rows.flatMap((row) => row.jobs);
  const headings = h(
    "tr",
    h("th.select", selectBox(everyJob, selected, "Select all on this page")),
    heading({ name: "name", kind: "name" }),
    hasStatus && heading({ name: "status" }),
    columns.map(heading),
    hasOwner && heading({ name: "owner" }),
    hasDate && heading({ name: "created" }),
  );
  const body = rows.map((row) =>
    h(
      "tr",
      { key: row.jobs[0], "data-row": row.jobs[0], class: selected.has(row.jobs[0]) && "selected" },
      h("td.select", selectBox(row.jobs, selected, `Select ${row.name} ${row.jobs[0]}`)),
      h("td.name", hasStatus ? jobName(row) : groupName(row)),
      hasStatus && h("td", badge(row.status), row.cached && h("span.tag", "cached")),
      row.cells.map((text, index) => cell(text, columns[index])),
      hasOwner && h("td.quiet", row.owner),
      hasDate && h("td.quiet", time(row.created)),
    ),
  );
  return h("div.scroller.runs", h("table.grid", h("thead", headings), h("tbody", body)));
}

/** A click sorts in ascending order, then in descending order, and then not at all. */
function heading({ name, kind, is_numeric: isNumeric }) {
  const sort = param("sort");
  const order = (sort === name && "ascending") || (sort === `-${name}` && "descending");
  const next = { ascending: `-${name}`, descending: "" }[order] ?? name;
  return h(
    "th",
    {
      key: name,
      scope: "col",
      "aria-sort": order,
      "data-kind": kind,
      class: isNumeric && "number",
    },
    h("a", { href: changed({ sort: next, page: "" }), title: `Sort by ${name}` }, name),
  );
}

function jobName({ jobs: [id], name, tags }) {
  return [namedJobLink(id, name), tagList(tags)];
}

function groupName({ jobs, name }) {
  return h("a", { href: address("/compare", { jobs }), title: "Compare its runs" }, name);
}

function cell(text, { name, kind, is_numeric: isNumeric }) {
  const hasDiverged = kind === "metric" && /^(NaN|-?Infinity)/.test(text);
  const classes = [isNumeric && "number", hasDiverged && "diverged", kind === "other" && "quiet"];
  const title = text.length > 30 && text;
  return h("td", { key: name, title, class: classes.filter(Boolean).join(" ") }, text);
}
