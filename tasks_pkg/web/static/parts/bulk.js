// Stops, resumes, tags and deletes many jobs. `ids` name jobs or batches, and `what` says which.
import { post } from "../core/api.js";
import { count, counted } from "../core/format.js";
import { ask, checkField, field, perform, toast } from "./dialog.js";
import { notice } from "./states.js";

export function stopAll(ids, what) {
  askAbout(ids, {
    title: `Stop ${what}?`,
    text: "A running job is told to stop, and is killed after its grace period. It keeps its files and curves, and can be resumed.",
    confirm: "Stop",
    isDestructive: true,
    action: () => apply("stop", "Stopped", { ids }),
  });
}

export function resumeAll(ids) {
  const action = () => apply("resume", "Resumed", { ids });
  perform(async () => {
    const text = await whoseJobs(ids);
    return text ? ask({ title: "Resume their jobs?", text, confirm: "Resume", action }) : action();
  });
}

export function tagAll(ids, what) {
  askAbout(ids, {
    title: `Tag ${what}`,
    text: "Put commas between tags.",
    fields: [field("Add", { name: "add" }), field("Remove", { name: "remove" })],
    confirm: "Apply",
    action(form) {
      const [add_tags, remove_tags] = [tagsIn(form.get("add")), tagsIn(form.get("remove"))];
      return apply("label", "Changed", { ids, add_tags, remove_tags });
    },
  });
}

/** `onDeleted` is called if no job has refused. */
export function deleteAll(ids, what, onDeleted) {
  askAbout(ids, {
    title: `Delete ${what}?`,
    text: "Results, curves, logs and files are deleted too. This cannot be undone.",
    fields: checkField("Also kill and delete what is running", { name: "force" }),
    confirm: "Delete",
    isDestructive: true,
    action: (form) => apply("delete", "Deleted", { ids, force: form.has("force") }, onDeleted),
  });
}

export function tagsIn(text) {
  return text
    .split(",")
    .map((tag) => tag.trim())
    .filter(Boolean);
}

/** Return a sentence that counts other people's jobs among these, if there are any. */
async function whoseJobs(ids) {
  return (await post("/selection/owners", { ids })).warning;
}

function askAbout(ids, question) {
  perform(async () => {
    const warning = await whoseJobs(ids);
    ask({ ...question, fields: [warning && notice(warning), question.fields] });
  });
}

async function apply(action, done, body, onSuccess) {
  const { changed, refused, reasons } = await post(`/selection/${action}`, body);
  const summary = `${done} ${counted(changed, "job")}.`;
  if (refused) {
    toast(`${summary} ${count(refused)} refused: ${reasons[0]}`, "problem");
  } else {
    toast(summary);
    onSuccess?.();
  }
}
