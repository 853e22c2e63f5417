// A Plotly chart that is drawn only while it is on screen, and keeps its zoom through updates.

import { fill, h } from "./dom.js";
import { number, shorten } from "./format.js";
import { extent } from "./search.js";
import { colors } from "./theme.js";
import { roundValues } from "./ticks.js";

const CONFIG = {
  displayModeBar: false,
  doubleClick: "autosize",
  showTips: false,
  showAxisRangeEntryBoxes: false,
};
const AXES = ["xaxis", "yaxis"];
// By key: how much the range grows, and how far it moves along x and y.
const KEYS = {
  "+": [0.7, 0, 0],
  "=": [0.7, 0, 0],
  "-": [1 / 0.7, 0, 0],
  ArrowLeft: [1, -0.2, 0],
  ArrowRight: [1, 0.2, 0],
  ArrowDown: [1, 0, -0.2],
  ArrowUp: [1, 0, 0.2],
};
const open = new Set();
let library = null;
let queue = Promise.resolve();

/** Plotly reads its labels as a dialect of HTML, and `%{..}` in some as a template. */
export const label = (text, most = 60) =>
  shorten(String(text), most).replace(/[&<>%$]/g, (each) => `&#${each.charCodeAt(0)};`);
export const hover = (...lines) =>
  lines
    .filter(Boolean)
    .map((each) => label(each, 90))
    .join("<br>");

const nextPaint = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));

// Running it blocks the page for up to a second, so it comes after a view has been painted.
function loadPlotly() {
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

export const chartsDrawn = () => queue;

export function closeCharts() {
  for (const chart of open) chart.close();
}

for (const type of ["pointerup", "pointercancel"]) {
  addEventListener(type, () => open.forEach((chart) => chart.release()));
}

export class Chart {
  /** `onPick` is given the `customdata` of a point that is clicked. */
  constructor(name, onPick) {
    this.onPick = onPick;
    this.zoom = {};
    this.plot = h("div.plot", {
      tabindex: 0,
      role: "group",
      "aria-label": `${name}. Plus and minus zoom, the arrows then pan, and 0 resets.`,
      onkeydown: (event) => this.press(event),
    });
    this.message = h("p.message");
    this.reset = h(
      "button.reset",
      { type: "button", hidden: true, onclick: () => this.setZoom({}) },
      "Reset zoom",
    );
    this.root = h("div.chart", null, this.plot, this.message, this.reset);
    // Drawing in the middle of a drag would end it.
    this.plot.addEventListener("pointerdown", () => (this.held = true), true);
    const onScreen = (entries) => {
      this.visible = entries.at(-1).isIntersecting;
      this.schedule();
    };
    this.observers = [new IntersectionObserver(onScreen), new ResizeObserver(() => this.schedule())];
    this.observers.forEach((each) => each.observe(this.root));
    open.add(this);
  }

  /** `make()` gives `{ data, layout }`, or else a sentence to show. A new `subject` ends the zoom. */
  show(make, subject = "") {
    if (subject !== this.subject) this.zoom = {};
    Object.assign(this, { make, subject });
    this.schedule();
  }

  release() {
    if (!this.held) return;
    this.held = false;
    this.schedule();
  }

  close() {
    this.observers.forEach((each) => each.disconnect());
    this.visible = false;
    open.delete(this);
    if (this.wired) queue = queue.then(() => Plotly.purge(this.plot));
  }

  // One chart at a time, so that the page answers in between.
  schedule() {
    if (this.waiting || !this.visible || !this.make) return;
    this.waiting = true;
    queue = queue
      .then(nextPaint)
      .then(() => this.render())
      .catch(reportError);
  }

  async render() {
    try {
      await loadPlotly();
    } finally {
      this.waiting = false;
    }
    if (!this.visible || this.held) return;
    const figure = this.make();
    const blank = typeof figure === "string";
    fill(this.message, blank && figure);
    this.plot.style.visibility = blank ? "hidden" : "";
    this.reset.hidden = blank || !Object.keys(this.zoom).length;
    if (blank) return;
    const layout = this.layout(figure);
    const signature = JSON.stringify([figure.data, layout]);
    if (signature === this.signature) return;
    this.signature = signature;
    await Plotly.react(this.plot, figure.data, layout, CONFIG);
    if (this.wired) return;
    this.wired = true;
    this.plot.on("plotly_relayout", (changes) => this.noteZoom(changes));
    this.plot.on("plotly_click", ({ points: [{ customdata }] }) => {
      if (customdata !== undefined) this.onPick?.(customdata);
    });
  }

  layout({ data, layout: given }) {
    const { muted, grid, line, card, text } = colors();
    const font = { family: getComputedStyle(document.body).fontFamily, size: 12, color: muted };
    const axis = (name) => {
      const { title, ...own } = given[name] ?? {};
      const log = own.type === "log";
      const zoom = this.zoom[name]?.map((end) => (log ? Math.log10(end) : end));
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
        title: { text: title && label(title, name === "xaxis" ? 70 : 36), standoff: 8, font },
        ...(log && logTicks(this.zoom[name] ?? data.flatMap((trace) => extent(trace[name[0]])))),
        ...own,
        ...(zoom?.every((end) => !log || Number.isFinite(end)) && { range: zoom, autorange: false }),
      };
    };
    return {
      width: this.root.clientWidth,
      height: this.root.clientHeight,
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

  // The zoom is kept as values, which stay right when an axis turns logarithmic.
  noteZoom(changes) {
    const zoom = { ...this.zoom };
    for (const name of AXES) {
      const { type, range } = this.plot.layout[name];
      if (changes[`${name}.autorange`]) delete zoom[name];
      else if (Object.keys(changes).some((key) => key.startsWith(`${name}.range`))) {
        zoom[name] = range.map((end) => (type === "log" ? 10 ** end : end));
      }
    }
    this.signature = null;
    this.setZoom(zoom);
  }

  setZoom(zoom) {
    if (document.activeElement === this.reset) this.plot.focus();
    this.zoom = zoom;
    this.schedule();
  }

  press(event) {
    const zoomed = Object.keys(this.zoom).length > 0;
    if (event.ctrlKey || event.metaKey || event.altKey || !this.wired) return;
    if (event.key === "0" || event.key === "Escape") return this.setZoom({});
    if (!Object.hasOwn(KEYS, event.key) || (event.key.startsWith("Arrow") && !zoomed)) return;
    event.preventDefault();
    const [growth, ...shifts] = KEYS[event.key];
    const changes = {};
    AXES.forEach((name, index) => {
      const { type, range, fixedrange } = this.plot.layout[name];
      const [low, high] = range.map((end) => (type === "date" ? asUtc(end) : end));
      const [middle, half] = [(low + high) / 2 + shifts[index] * (high - low), ((high - low) * growth) / 2];
      const ends = [middle - half, middle + half];
      if (!fixedrange) changes[`${name}.range`] = type === "date" ? ends.map(fromUtc) : ends;
    });
    Plotly.relayout(this.plot, changes);
  }
}

// Plotly's own run into each other on an axis of one or two decades.
function logTicks(values) {
  const [low, high] = extent(values);
  const tickvals = roundValues(low / (high / low) ** 0.05, high * (high / low) ** 0.05, { log: true });
  return tickvals.length > 0 && { tickvals, ticktext: tickvals.map((value) => number(value, 6)) };
}

// Plotly's dates have no time zone, and it leaves out the parts that are zero.
const asUtc = (text) => Date.parse(`${text.slice(0, 10)}T${text.slice(11, 23) || "00:00"}Z`);
const fromUtc = (time) => new Date(time).toISOString().replace("T", " ").slice(0, 23);
