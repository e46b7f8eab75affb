// Shows the screen that the address names, and draws it again whenever anything changes.
import { loadPlotly } from "./charts/plotly.js";
import { followLinks } from "./core/address.js";
import { render } from "./core/dom.js";
import { onRedraw, redraw } from "./core/redraw.js";
import { connect, pool } from "./core/stream.js";
import { shell } from "./parts/shell.js";
import { listenForShortcuts } from "./parts/shortcuts.js";
import { loading } from "./parts/states.js";
import { applySavedTheme } from "./parts/theme.js";
import { compareScreen } from "./screens/compare/screen.js";
import { jobScreen } from "./screens/job/screen.js";
import { poolScreen } from "./screens/pool/screen.js";
import { runsScreen } from "./screens/runs/screen.js";

const SCREENS = { compare: compareScreen, jobs: jobScreen, pool: poolScreen };

function currentScreen() {
  // Nothing is read before the stream of changes is open, so no change can be missed.
  if (pool.state === "connecting") {
    return { title: "Loading", content: loading() };
  }
  const [, name, id] = location.pathname.split("/");
  return (SCREENS[name] ?? runsScreen)(id);
}

onRedraw(() => {
  const { title, content } = currentScreen();
  document.title = `${title} · Jobyard`;
  render(document.getElementById("app"), shell(content));
});
applySavedTheme();
followLinks();
listenForShortcuts();
connect();
if (location.pathname === "/compare") {
  loadPlotly(); // It takes longer than the first answers do.
}
redraw();
