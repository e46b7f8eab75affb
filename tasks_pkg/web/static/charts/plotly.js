// Loads Plotly when the first chart needs it, and gives charts a look that suits both themes.
const GRID = "rgba(128,138,160,0.18)";
const CONFIG = { displayModeBar: false, doubleClick: "autosize", showTips: false };

const RETRY_MS = 3000;

let loaded;

/** Return a promise that the library is there, which waits out an outage. */
export function loadPlotly() {
  loaded ??= new Promise(addScript);
  return loaded;
}

function addScript(onload) {
  const script = document.createElement("script");
  script.src = new URL("../plotly.js", import.meta.url);
  script.onload = onload;
  script.onerror = () => setTimeout(addScript, RETRY_MS, onload);
  document.head.append(script);
}

/** Draw a figure in an element, at the element's size. charts.css colours its text. */
export function drawFigure(element, data, layout) {
  const axis = { gridcolor: GRID, linecolor: GRID, zeroline: false, exponentformat: "e" };
  const themed = {
    // On a touch screen, a drag must scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    ...layout,
    width: element.clientWidth,
    height: element.clientHeight,
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: getComputedStyle(element).fontFamily, size: 11 },
    xaxis: { ...axis, ...layout.xaxis },
    yaxis: { ...axis, ...layout.yaxis },
  };
  return window.Plotly.react(element, data, themed, CONFIG);
}

export function eraseFigure(element) {
  window.Plotly?.purge(element);
}
