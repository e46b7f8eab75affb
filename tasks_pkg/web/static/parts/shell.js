// Draws what surrounds every screen: the navigation, and the state of the connection.
import { h } from "../core/dom.js";
import { pool } from "../core/stream.js";
import { scopeLink } from "./scope.js";
import { prose } from "./states.js";
import { themeButton } from "./theme.js";

const ICON = new URL("../icon.svg", import.meta.url).href;
const STATE_NAMES = { connecting: "Connecting", live: "Live", offline: "Offline" };
const lastQueries = new Map();

export function shell(content) {
  lastQueries.set(location.pathname, location.search);
  const isOffline = pool.state === "offline";
  const skip = () => document.querySelector("main").focus();
  return [
    h("button.skip", { onclick: skip }, "Skip to the content"),
    h(
      "header.top",
      h("a.brand", { href: "/" }, h("img", { src: ICON, alt: "" }), h("span", "Jobyard")),
      h(
        "nav",
        { "aria-label": "Screens" },
        screenLink("Runs", "/", linkTo("/")),
        screenLink("Compare", "/compare", linkTo("/compare")),
        screenLink("Pool", "/pool", "/pool"),
      ),
      h("span.connection", { class: pool.state }, STATE_NAMES[pool.state]),
      themeButton(),
    ),
    isOffline &&
      h(
        "div.outage",
        { role: "alert" },
        prose(pool.problem),
        " What is shown may be out of date. The page keeps trying, and recovers by itself.",
      ),
    h("main", { key: location.pathname, tabindex: -1, class: isOffline && "outdated" }, content),
  ];
}

/** Runs and Compare pass their search to each other. From elsewhere, each is as it was left. */
function linkTo(path) {
  const hasScope = ["/", "/compare"].includes(location.pathname);
  return hasScope ? scopeLink(path) : path + (lastQueries.get(path) ?? "");
}

function screenLink(name, path, href) {
  return h("a", { href, "aria-current": location.pathname === path && "page" }, name);
}
