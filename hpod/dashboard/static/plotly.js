// Plotly itself: loading it, its text, and the look that all charts share.

import { h } from "./dom.js";
import { number, shorten } from "./format.js";
import { extent } from "./search.js";
import { colors } from "./theme.js";
import { roundValues } from "./ticks.js";

const HOVER_LINE = /.{1,70}/gsu;
let library = null;

/** Plotly reads its labels as a dialect of HTML, and `%{..}` in some as a template. */
export const label = (text) => String(text).replace(/[&<>%$]/g, (each) => `&#${each.charCodeAt(0)};`);
export const hover = (...lines) =>
  lines
    .filter(Boolean)
    .flatMap((each) => shorten(each, 280).match(HOVER_LINE))
    .map(label)
    .join("<br>");

export const nextPaint = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));

// Running it blocks the page for up to a second, so it comes after a view has been painted.
export function loadPlotly() {
  library ??= new Promise((resolve, reject) => {
    if (window.Plotly) return resolve();
    const script = document.getElementById("plotly") ?? h("script", { src: "static/plotly.min.js" });
    script.onload = resolve;
    script.onerror = () => {
      library = null;
      script.remove();
      reject(new Error("Plotly could not be loaded."));
    };
    document.head.append(script);
  });
  return library;
}

/** For a view without charts, while it is being read. A failure is met again by the first chart. */
export const prepareCharts = () =>
  nextPaint()
    .then(loadPlotly)
    .catch(() => null);

/** A figure's whole layout. `zoom` has, by axis, the two values at its ends. */
export function layoutOf({ data, layout: given }, width, height, zoom = {}) {
  const { muted, grid, line, card, text } = colors();
  const font = { family: getComputedStyle(document.body).fontFamily, size: 12, color: muted };
  const axis = (name) => {
    const { title, ...own } = given[name] ?? {};
    const log = own.type === "log";
    const range = zoom[name]?.map((end) => (log ? Math.log10(end) : end));
    const onAxis = data.filter((trace) => !trace[name]);
    return {
      gridcolor: grid,
      linecolor: line,
      zeroline: false,
      showline: name === "xaxis",
      automargin: true,
      exponentformat: "e",
      minexponent: 4,
      ticklabelstandoff: 4,
      nticks: 7,
      title: { text: title && label(title), standoff: 8, font },
      ...(log && logTicks(zoom[name] ?? onAxis.flatMap((trace) => extent(trace[name[0]])))),
      ...own,
      ...(range?.every((end) => !log || Number.isFinite(end)) && { range, autorange: false }),
    };
  };
  return {
    width,
    height,
    margin: { l: 56, r: 12, t: 18, b: 40 },
    paper_bgcolor: card,
    plot_bgcolor: card,
    font,
    showlegend: false,
    hovermode: "closest",
    hoverlabel: { bgcolor: card, bordercolor: line, align: "left", font: { ...font, color: text } },
    ...given,
    xaxis: axis("xaxis"),
    yaxis: axis("yaxis"),
  };
}

// Plotly's own run into each other on an axis of one or two decades.
function logTicks(values) {
  const [low, high] = extent(values);
  const tickvals = roundValues(low / (high / low) ** 0.05, high * (high / low) ** 0.05, { log: true });
  return tickvals.length > 0 && { tickvals, ticktext: tickvals.map((value) => number(value, 6)) };
}
