// Shows the doctor's findings: the problems at once, and the rest on request.
import { h } from "../../core/dom.js";
import { counted } from "../../core/format.js";
import { live } from "../../core/live.js";
import { button } from "../../parts/controls.js";
import { facts } from "../../parts/pieces.js";
import { notice, prose } from "../../parts/states.js";

export function findings() {
  const answer = live("/doctor", {}, { about: [] });
  const troubles = answer.data?.filter(({ verdict }) => verdict !== "ok") ?? [];
  const passed = answer.data?.filter(({ verdict }) => verdict === "ok") ?? [];
  const verdict = troubles.length ? counted(troubles.length, "finding") : "All is well";
  return h(
    "section.card",
    { "aria-label": "Doctor" },
    h(
      "div.heading",
      h("h2", `Doctor: ${answer.data ? verdict : "checking…"}`),
      button("Check again", () => answer.refresh()),
    ),
    answer.error && notice(answer.error.message, "problem"),
    troubles.map(({ text, verdict }) => notice(text, verdict)),
    passed.length > 0 &&
      h(
        "details",
        h("summary", `${counted(passed.length, "check")} passed`),
        facts(passed.map(({ check, text }) => [check, prose(text)])),
      ),
  );
}
