// Downloads: a chart as a picture, and a trial's archives.

import { get, url } from "./api.js";
import { ask } from "./controls.js";
import { h } from "./dom.js";
import { label, layoutOf, loadPlotly } from "./plotly.js";
import { colors } from "./theme.js";

const [WIDTH, HEIGHT, PNG_SCALE] = [800, 450, 2];
const SYMBOLS = { dot: "circle", cross: "x", arrow: "triangle-right", star: "star", diamond: "diamond" };
const DASHES = { stroke: "solid", dotted: "dot", dashes: "dash" };

function saveAs(href, name) {
  const link = document.body.appendChild(h("a", { href, download: name, hidden: true }));
  link.click();
  link.remove();
}

/** The server unpacks it first, since the page is told nothing of a download that fails. */
export async function saveArchive(query) {
  try {
    const { name } = await get("unpack", query, { patient: true });
    saveAs(url("download", query), `${name}.tar`);
  } catch (error) {
    ask(`Could not download the ${query.part}`, error.message, "Close");
  }
}

// On the page the legend is HTML. In a picture it is Plotly's, made from traces without points.
function legendTrace({ color, text, shape = "dot" }) {
  return {
    type: "scatter",
    x: [null],
    y: [null],
    name: label(text),
    mode: shape in DASHES ? "lines" : "markers",
    line: { color: colors()[color], dash: DASHES[shape] },
    marker: { color: colors()[color], symbol: SYMBOLS[shape], size: 9 },
  };
}

async function savePicture(name, format, figure, zoom) {
  await loadPlotly();
  const { keys = [], width = WIDTH, height = HEIGHT } = figure;
  const data = [...figure.data.map((trace) => ({ ...trace, showlegend: false })), ...keys.map(legendTrace)];
  const layout = layoutOf(figure, width, height, zoom);
  layout.showlegend = keys.length > 0;
  const scale = format === "png" ? PNG_SCALE : 1;
  const picture = await Plotly.toImage({ data, layout }, { format, width, height, scale });
  const title = `${document.title.replace(/ · hpod$/, "")} ${name}`;
  saveAs(picture, `${title.replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 150)}.${format}`);
}

/** `make()` gives the figure, and `zoom()` the part of it that is in view. */
export function saveButtons(name, make, zoom = () => ({})) {
  const button = (format) => {
    const text = format.toUpperCase();
    const onclick = () =>
      savePicture(name, format, make(), zoom()).catch((error) =>
        ask("Could not download the chart", error.message, "Close"),
      );
    const title = `Download as ${text}`;
    return h("button.quiet", { type: "button", title, "aria-label": `${title}: ${name}`, onclick }, text);
  };
  return h("div.save", null, button("png"), button("svg"));
}
