// Draws the small pieces of content that screens share.
import { h } from "../core/dom.js";

const PROGRESS_ORDER = ["completed", "failed", "stopped", "stopping", "running"];

export function badge(status, text = status === "created" ? "draft" : status) {
  return h("span.badge", { "data-status": status }, text);
}

export function jobLink(id, text = id) {
  return h("a", { href: `/jobs/${id}` }, text);
}

/** Many jobs share a name, so the start of the id follows it. */
export function namedJobLink(id, name) {
  return jobLink(id, [name, h("span.id", id.slice(0, 6))]);
}

export function tagList(tags) {
  return tags.map((tag) => h("span.tag", tag));
}

/** Draw a bar for counts by status. What has not started is the empty part. */
export function progressBar(counts, label) {
  const total = Object.values(counts).reduce((sum, count) => sum + count, 0) || 1;
  const parts = PROGRESS_ORDER.filter((status) => counts[status]).map((status) =>
    h("span", { "data-status": status, style: `width: ${(100 * counts[status]) / total}%` }),
  );
  return h("div.bar", { role: "img", "aria-label": label }, parts);
}

export function card(title, ...content) {
  return h("section.card", { "aria-label": title, key: title }, h("h2", title), content);
}

/** Draw `[name, content]` pairs, without those that have no content. */
export function facts(pairs) {
  const known = pairs.filter(([, content]) => content || content === 0);
  return h(
    "dl.facts",
    known.map(([name, content]) => [h("dt", name), h("dd", content)]),
  );
}

/** Draw a plain table. Each row is a list of cells. */
export function grid(titles, rows) {
  return h(
    "div.scroller",
    h(
      "table.grid",
      h(
        "thead",
        h(
          "tr",
          titles.map((title) => h("th", { scope: "col" }, title)),
        ),
      ),
      h(
        "tbody",
        rows.map((cells) =>
          h(
            "tr",
            cells.map((cell) => h("td", cell)),
          ),
        ),
      ),
    ),
  );
}
