// Loads Plotly when the first chart needs it, and gives charts a look that suits both themes.
import { ApiError, NO_SERVER } from "../core/api.js";

const GRID = "rgba(128,138,160,0.18)";
const CONFIG = { displayModeBar: false, doubleClick: "autosize", showTips: false };

let loaded;

/** Return a promise of the library. */
export function loadPlotly() {
  loaded ??= new Promise((resolve, reject) => {
    const script = document.createElement("script");
    script.src = document.querySelector("meta[name=plotly]").content;
    script.onload = () => resolve(window.Plotly);
    script.onerror = () => {
      loaded = undefined;
      script.remove();
      reject(new ApiError(0, NO_SERVER));
    };
    document.head.append(script);
  });
  return loaded;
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
