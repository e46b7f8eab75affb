// Lets the user choose light or dark. Until then the page follows the system.
import { h } from "../core/dom.js";
import { redraw } from "../core/redraw.js";

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

export function applySavedTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
  systemIsDark.onchange = redraw;
}

export function themeButton() {
  const ofSystem = systemIsDark.matches ? "dark" : "light";
  const other = (localStorage.getItem("theme") ?? ofSystem) === "dark" ? "light" : "dark";
  const onclick = () => {
    if (other === ofSystem) {
      localStorage.removeItem("theme");
    } else {
      localStorage.setItem("theme", other);
    }
    applySavedTheme();
    redraw();
  };
  const label = `Switch to the ${other} theme`;
  return h("button.theme", { onclick, title: label, "aria-label": label });
}
