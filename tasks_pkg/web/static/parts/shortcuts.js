// Adds the keys that work on every screen. All else is reached with Tab, Enter and Space.

const ROW_STEPS = { j: 1, k: -1 };

export function listenForShortcuts() {
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("input:not([type=checkbox]), textarea, select");
    if (
      isTyping ||
      event.ctrlKey ||
      event.metaKey ||
      event.altKey ||
      event.target.closest("dialog")
    ) {
      return;
    }
    if (event.key === "/") {
      event.preventDefault();
      document.querySelector("main input[type=search]")?.focus();
    } else if (event.key in ROW_STEPS) {
      moveToRow(ROW_STEPS[event.key]);
    } else if (event.key === "x") {
      event.target.closest("[data-row]")?.querySelector("input[type=checkbox]")?.click();
    }
  });
}

function moveToRow(step) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const current = rows.indexOf(document.activeElement.closest("[data-row]"));
  rows[Math.max(0, current + step)]?.querySelector("a").focus();
}
