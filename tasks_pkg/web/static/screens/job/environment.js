// Shows the Python, the packages and the configs that a job runs with.
import { param } from "../../core/address.js";
import { h } from "../../core/dom.js";
import { searchBox } from "../../parts/controls.js";
import { card, facts, grid } from "../../parts/pieces.js";
import { empty } from "../../parts/states.js";

export function environmentTab({ environment, packages, interpreter, configs }) {
  const versions = Object.entries({ ...packages, ...environment.packages }).sort();
  const filter = param("filter").toLowerCase();
  const rows = versions.filter(([name]) => name.toLowerCase().includes(filter));
  const about = facts([
    ["Environment", environment.name ?? "The one that its worker chooses"],
    ["Python", environment.python],
    ["Image", environment.image],
    ["Image digest", environment.image_digest],
    ["Submitted with", interpreter],
  ]);
  const configCards = Object.entries(configs).map(([name, content]) => {
    const text = typeof content === "string" ? content : JSON.stringify(content, null, 2);
    return card(`Config ${name}`, h("pre.text", { tabindex: 0 }, text));
  });
  const listing = versions.length
    ? [
        searchBox("filter", "Filter packages", "Filter packages"),
        grid(["Package", "Version"], rows),
      ]
    : empty("No packages are known", "They are recorded when a job ends, unless it has an image.");
  return h(
    "div.cards",
    h("div.stack", card("Environment", about), configCards),
    card("Packages", listing),
  );
}
