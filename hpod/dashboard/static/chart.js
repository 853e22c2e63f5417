// A Plotly chart that is drawn only while it is on screen or in a report, and keeps its zoom through updates.

import { report } from "./api.js";
import { fill, h } from "./dom.js";
import { memory } from "./memory.js";
import { legend } from "./parts.js";
import { layoutOf, loadPlotly, nextPaint } from "./plotly.js";
import { saveButtons } from "./saving.js";
import { PAPER_WIDTH, printing } from "./theme.js";

const [DOUBLE_CLICK_MS, CLICK_PIXELS] = [450, 8];
const CONFIG = {
  displayModeBar: false,
  doubleClick: false,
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
let queue = Promise.resolve();

export const chartsDrawn = () => queue;

export function closeCharts() {
  for (const chart of open) chart.close();
}

/** Without waiting, since a browser lays out the paper as soon as `beforeprint` has been handled. */
export function drawAllCharts() {
  for (const chart of open) if (window.Plotly && chart.make) chart.draw();
}

for (const type of ["pointerup", "pointercancel"]) {
  addEventListener(type, (event) => open.forEach((chart) => chart.release(event)));
}

export class Chart {
  /** `onPick` is given the `customdata` of a point that is clicked. */
  constructor(name, onPick) {
    Object.assign(this, { name, onPick, zoom: {}, zooms: memory().zooms });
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
    this.legend = h("span.legend");
    this.save = saveButtons(
      name,
      () => this.make(),
      () => this.zoom,
    );
    this.save.hidden = true;
    this.root = h("div.chart", null, this.plot, this.message, this.reset, this.save);
    this.plot.addEventListener("pointerdown", (event) => this.hold(event), true);
    // Plotly would take a swipe for a zoom. A tap still reaches it, as the mouse's events.
    this.root.addEventListener("touchstart", (event) => event.stopPropagation(), {
      capture: true,
      passive: true,
    });
    const onScreen = (entries) => {
      this.visible = entries.at(-1).isIntersecting || Boolean(report);
      this.schedule();
    };
    this.observers = [new IntersectionObserver(onScreen), new ResizeObserver(() => this.schedule())];
    this.observers.forEach((each) => each.observe(this.root));
    open.add(this);
  }

  /** `make()` gives a figure, or else a sentence to show. Each `subject` has its own zoom. */
  show(make, subject = "") {
    if (subject !== this.subject) this.zoom = this.zooms.get(`${this.name} ${subject}`) ?? {};
    Object.assign(this, { make, subject });
    this.schedule();
  }

  hold(event) {
    // Drawing in the middle of a drag would end it.
    this.held = true;
    const before = this.pressed;
    this.isSecondPress =
      before && event.timeStamp - before.timeStamp < DOUBLE_CLICK_MS && isNear(before, event);
    this.pressed = event;
    clearTimeout(this.picking);
  }

  // A click waits to see whether it is half of a double click.
  pick(customdata) {
    if (this.isSecondPress || (customdata ?? null) === null) return;
    this.picking = setTimeout(() => this.onPick?.(customdata), DOUBLE_CLICK_MS);
  }

  release(event) {
    if (!this.held) return;
    this.held = false;
    if (this.isSecondPress && event.type === "pointerup" && isNear(this.pressed, event)) this.setZoom({});
    this.schedule();
  }

  close() {
    this.observers.forEach((each) => each.disconnect());
    this.visible = false;
    clearTimeout(this.picking);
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
    if (this.visible && !this.held) await this.draw();
  }

  async draw() {
    const figure = this.make();
    const blank = typeof figure === "string";
    fill(this.message, blank && figure);
    fill(this.legend, legend(figure.keys));
    this.plot.style.visibility = blank ? "hidden" : "";
    this.save.hidden = blank;
    this.reset.hidden = blank || !Object.keys(this.zoom).length;
    if (blank) return;
    const { clientWidth, clientHeight: height } = this.root;
    const width = printing ? Math.min(clientWidth, PAPER_WIDTH) : clientWidth;
    const layout = layoutOf(figure, width, height, this.zoom);
    const signature = JSON.stringify([figure.data, layout]);
    if (signature === this.signature) return;
    this.signature = signature;
    const drawn = Plotly.react(this.plot, figure.data, layout, CONFIG);
    // With this it can be scaled to the paper, whose size a page cannot know.
    for (const layer of this.plot.querySelectorAll(".main-svg")) {
      layer.setAttribute("viewBox", `0 0 ${width} ${height}`);
    }
    await drawn;
    if (this.wired) return;
    this.wired = true;
    this.plot.on("plotly_relayout", (changes) => this.noteZoom(changes));
    this.plot.on("plotly_click", ({ points }) => this.pick(points[0].customdata));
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
    this.zooms.set(`${this.name} ${this.subject}`, zoom);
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

const isNear = (one, other) => Math.hypot(one.x - other.x, one.y - other.y) < CLICK_PIXELS;

// Plotly's dates have no time zone, and it leaves out the parts that are zero.
const asUtc = (text) => Date.parse(`${text.slice(0, 10)}T${text.slice(11, 23) || "00:00"}Z`);
const fromUtc = (time) => new Date(time).toISOString().replace("T", " ").slice(0, 23);
