// Shows a job's log, or the lines of it that a search finds.
import { changed, param } from "../../core/address.js";
import { h } from "../../core/dom.js";
import { count, counted } from "../../core/format.js";
import { live } from "../../core/live.js";
import { retain } from "../../core/redraw.js";
import { menu, searchBox } from "../../parts/controls.js";
import { empty, notice, whenLoaded } from "../../parts/states.js";
import { LogPane } from "./log_pane.js";

export function logTab(job) {
  const [text, attempt, at] = [param("find"), param("attempt"), param("at")];
  const attempts = job.attempts.map(({ number }) => [String(number), `#${number}`]);
  const toolbar = h(
    "div.toolbar",
    searchBox("find", "Search the log", "Search the whole log", { at: "" }),
    attempts.length > 1 && menu("attempt", "Attempt", [["", "latest"], ...attempts], { at: "" }),
    at && text && h("a.button", { href: changed({ at: "" }) }, "Back to the matches"),
    (at || text) && h("a.button", { href: changed({ at: "", find: "" }) }, "Follow the end"),
  );
  if (text && !at) {
    const options = { about: [job.id], periodMs: Infinity };
    const answer = live(`/jobs/${job.id}/log/matches`, { text, attempt }, options);
    return [toolbar, whenLoaded(answer, (found) => matchList(found, text))];
  }
  const pane = retain(`log ${job.id} ${attempt} ${at}`, () => new LogPane(job.id, attempt, at));
  return [toolbar, pane.node];
}

function matchList({ matches, has_more: hasMore }, text) {
  if (!matches.length) {
    return empty("No line matches", "The search is for plain text, in any case.");
  }
  const lines = matches.map((match) =>
    h(
      "div",
      { "data-row": match.line },
      h(
        "a.line-number",
        { href: changed({ at: match.offset }), title: "Show it in the log" },
        count(match.line),
      ),
      marked(match.text, text),
    ),
  );
  return [
    hasMore
      ? notice(`These are the first ${count(matches.length)} lines. Search for more text.`)
      : h("p.quiet", counted(matches.length, "line")),
    h("pre.text.log", lines),
  ];
}

function marked(line, text) {
  const start = Math.max(0, line.toLowerCase().indexOf(text.toLowerCase()));
  const end = start + text.length;
  return [line.slice(0, start), h("mark", line.slice(start, end)), line.slice(end)];
}
