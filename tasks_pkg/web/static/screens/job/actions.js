// Offers what can be done with a job in its status.
import { go } from "../../core/address.js";
import { ApiError, post } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { counted } from "../../core/format.js";
import { deleteAll, stopAll, tagsIn } from "../../parts/bulk.js";
import { button } from "../../parts/controls.js";
import { ask, checkField, field, perform } from "../../parts/dialog.js";

/** Text that the command line would read as something else, unless it has quotes. */
const LOOKS_LIKE_A_VALUE = /^([-+.\d[{"']|(true|false|null|none|nan|inf)$|$)/i;

export function jobActions(job) {
  const is = (...statuses) => statuses.includes(job.status);
  const what = `${job.name} (${job.id})`;
  const start = (action) => () => perform(() => act(job, action));
  return h(
    "div.buttons",
    is("created") && button("Launch", start("launch"), { class: "primary" }),
    is("stopped", "failed") && button("Resume", start("resume"), { class: "primary" }),
    is("queued", "running") && button("Stop", () => stopAll([job.id], what)),
    button("Clone", () => clone(job)),
    button("Edit", () => edit(job)),
    !is("created") && button("Reset", () => reset(job, what)),
    button("Delete", () => deleteAll([job.id], what, () => go("/"))),
  );
}

function act(job, action) {
  return post(`/jobs/${job.id}/${action}`);
}

function reset(job, what) {
  const [metrics, files] = [Object.keys(job.metrics), Object.keys(job.files)];
  const losses = `${counted(metrics.length, "metric")} and ${counted(files.length, "file")}`;
  ask({
    title: `Reset ${what}?`,
    text: `It is killed if it is running, and becomes a draft. It loses any result, ${losses}. This cannot be undone.`,
    confirm: "Reset",
    isDestructive: true,
    action: () => act(job, "reset"),
  });
}

function edit(job) {
  ask({
    title: "Edit the labels",
    fields: [
      field("Name", { name: "name", value: job.name }),
      field("Tags", { name: "tags", value: job.tags.join(", ") }),
      field("Note", { name: "note", value: job.note ?? "", rows: 4 }, "textarea"),
    ],
    confirm: "Save",
    async action(form) {
      const isRetagged = form.get("tags") !== job.tags.join(", ");
      const tags = isRetagged ? tagsIn(form.get("tags")) : job.tags;
      const { reasons } = await post("/selection/label", {
        ids: [job.id],
        name: form.get("name"),
        note: form.get("note"),
        add_tags: tags.filter((tag) => !job.tags.includes(tag)),
        remove_tags: job.tags.filter((tag) => !tags.includes(tag)),
      });
      if (reasons.length) {
        throw new ApiError(409, reasons[0]);
      }
    },
  });
}

/** Only what the user has edited is sent, since a function's arguments are only described here. */
function clone(job) {
  const params = Object.entries(job.params).map(([name, value]) => [name, asTyped(value)]);
  ask({
    title: `Clone ${job.name}`,
    text: "The clone has this job's code and options. Write values as on the command line. One that you edit is replaced whole by what its text says, so a path, a tuple or an object in it becomes plain text, a list or a dict with text keys.",
    fields: [
      h(
        "div.fields",
        params.map(([name, value], index) =>
          field(name, { name: index, value }, value.length > 40 ? "textarea" : "input"),
        ),
      ),
      checkField("Only make a draft", { name: "draft" }),
    ],
    confirm: "Clone",
    async action(form) {
      const typed = params.map(([name], index) => [
        name,
        form.get(index).replace(/^\n+|\n+$/g, ""),
      ]);
      const edited = typed.filter(([, text], index) => text !== params[index][1]);
      const request = { params: Object.fromEntries(edited), launch: !form.has("draft") };
      go(`/jobs/${(await post(`/jobs/${job.id}/clone`, request)).id}`);
    },
  });
}

function asTyped(value) {
  const isPlainText =
    typeof value === "string" && !LOOKS_LIKE_A_VALUE.test(value) && !/[\r\n]/.test(value);
  return isPlainText ? value : JSON.stringify(value, null, 1).replace(/\n */g, " ");
}
