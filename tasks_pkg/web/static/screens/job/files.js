// Lists the files that a job wrote, or those that it ran with, and previews one.
import { changed, param } from "../../core/address.js";
import { route } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { count, size } from "../../core/format.js";
import { live } from "../../core/live.js";
import { searchBox } from "../../parts/controls.js";
import { facts } from "../../parts/pieces.js";
import { empty, notice, whenLoaded } from "../../parts/states.js";

const MOST_LISTED = 500;
const LARGEST_IMAGE = 50_000_000;
const BY_NUMBER = new Intl.Collator("en", { numeric: true });
const IMAGE = /\.(gif|jpe?g|png|svg|webp)$/i;

export function filesTab(job) {
  const files = new Map(Object.entries(job.files));
  if (!files.size) {
    const advice =
      "What a job writes is kept when it ends, or with `--sync PATTERN` while it runs.";
    return empty("No files", advice);
  }
  return browser(`/jobs/${job.id}/files`, files);
}

export function codeTab(job) {
  const answer = live(`/jobs/${job.id}/code`, {}, { about: [], periodMs: Infinity });
  const leftOut = Object.entries(job.left_out).slice(0, MOST_LISTED);
  const changes = job.uncommitted?.length > 0 && `, with changes in ${job.uncommitted.join(", ")}`;
  return whenLoaded(answer, ({ sizes, caveats }) => [
    facts([
      ["From", job.root],
      ["Commit", job.commit && [h("code", job.commit), changes]],
      ["Get a copy", !job.in_place && h("code", `jobyard checkout ${job.id} FOLDER`)],
    ]),
    caveats.map((text) => notice(text)),
    Object.keys(sizes).length > 0 &&
      browser(
        `/jobs/${job.id}/code`,
        new Map(Object.entries(sizes).map(([path, size]) => [path, { size }])),
      ),
    leftOut.length > 0 && h("details", h("summary", "What was left out"), facts(leftOut)),
  ]);
}

/** `files` maps each path to its `size`, and to its `digest` if the file can change. */
function browser(area, files) {
  const filter = param("filter").toLowerCase();
  const paths = [...files.keys()]
    .filter((path) => path.toLowerCase().includes(filter))
    .sort(BY_NUMBER.compare);
  const chosen = paths.find((path) => path.toWellFormed() === param("path"));
  const links = paths
    .slice(0, MOST_LISTED)
    .map((path) =>
      h(
        "li",
        { key: path, "data-row": path },
        h(
          "a",
          { href: changed({ path }), title: path, "aria-current": path === chosen && "true" },
          h("span", path),
          h("span.quiet", size(files.get(path).size)),
        ),
      ),
    );
  return h(
    "div.with-sidebar.wide",
    h(
      "nav.sidebar.files",
      { "aria-label": "Files" },
      searchBox("filter", "Filter files", "Filter files"),
      h("ul", links),
      paths.length > MOST_LISTED &&
        h("p.quiet", `Filter to reach ${count(paths.length - MOST_LISTED)} more.`),
      !paths.length && h("p.quiet", "No file matches."),
    ),
    chosen === undefined
      ? empty("Choose a file", "Text and images are shown here. Any file can be downloaded.")
      : preview(area, chosen, files.get(chosen)),
  );
}

function preview(area, path, { size: bytes, digest: version }) {
  const href = route(`${area}/content`, { path, version });
  const isImage = IMAGE.test(path) && bytes <= LARGEST_IMAGE;
  return h(
    "section.card.preview",
    h(
      "div.heading",
      h("h2", path),
      h("a.button", { href, download: "" }, `Download (${size(bytes)})`),
    ),
    isImage
      ? h("img", { key: path, src: href, alt: `The image ${path}` })
      : whenLoaded(
          live(`${area}/preview`, { path, version }, { about: [], periodMs: Infinity }),
          textPreview,
        ),
  );
}

function textPreview({ text, is_whole: isWhole }) {
  if (text === null) {
    return empty("This file is not text", "Download it to open it.");
  }
  return [
    !isWhole && notice("This is only the start of the file. Download it for the rest."),
    text ? h("pre.text", { tabindex: 0 }, text) : empty("This file is empty"),
  ];
}
