// Parallel coordinates. They are drawn here because Plotly's need WebGL and cannot be brushed by keyboard.

import {
  afterKey,
  clamp,
  describeBrush,
  endsOf,
  isDiscrete,
  scaleOf,
  setBrush,
  sharesOf,
  shifted,
} from "./brush.js";
import { fill, h } from "./dom.js";
import { axesOf, linesOf, parallelFigure } from "./parallel-lines.js";
import { legend } from "./parts.js";
import { saveButtons } from "./saving.js";
import { brushes } from "./search.js";
import { colors, PAPER_WIDTH, printing } from "./theme.js";

const [TOP, SPAN, HEIGHT] = [44, 216, 294];
const [LEAST_SIDE, LEAST_GAP, LETTER] = [64, 96, 6.5];
const DISCRETE_PAD = 6;

export class Parallel {
  constructor() {
    this.canvas = h("canvas", { "aria-hidden": "true" });
    this.axes = h("div");
    this.legend = h("span.legend");
    this.save = saveButtons("Parallel coordinates", () => parallelFigure(this.view, this.columns));
    this.root = h("div.parallel", { style: `height: ${HEIGHT}px` }, this.canvas, this.axes);
    this.root.onpointerdown = (event) => this.startDrag(event);
    this.root.onpointermove = (event) => this.moveDrag(event);
    this.root.onpointerup = () => this.endDrag();
    this.root.onpointercancel = () => this.dropDrag();
    new ResizeObserver(() => this.view && this.draw(this.view)).observe(this.root);
  }

  draw(view) {
    this.view = view;
    this.columns = axesOf(view).map((column) => ({ ...column, scale: scaleOf(column) }));
    // Ticks stand to the left of their axis, and a name may take two lines above it.
    const tickRoom = ({ ticks }) => 14 + LETTER * Math.max(0, ...ticks.map(([, text]) => text.length));
    const room = (column) => Math.max(tickRoom(column), 20 + (LETTER * column.label.length) / 1.6);
    const gaps = Math.max(1, this.columns.length - 1);
    const leastGap = Math.max(LEAST_GAP, ...this.columns.map(room));
    this.side = Math.max(LEAST_SIDE, tickRoom(this.columns[0]), leastGap / 2);
    const width = Math.max(printing ? PAPER_WIDTH : this.root.clientWidth, 2 * this.side + gaps * leastGap);
    this.gap = (width - 2 * this.side) / gaps;
    this.root.style.setProperty("--to-paper", Math.min(1, PAPER_WIDTH / width));
    this.drawAxes();
    const basis = [view.matching, view.selected, width, colors()];
    if (!basis.every((each, index) => each === this.basis?.[index])) this.drawLines(width);
    this.basis = basis;
  }

  drawLines(width) {
    const ratio = Math.max(devicePixelRatio, printing ? 3 : 1);
    Object.assign(this.canvas, { width: width * ratio, height: HEIGHT * ratio });
    this.canvas.style.width = `${width}px`;
    const pen = this.canvas.getContext("2d");
    pen.scale(ratio, ratio);
    const { lines, keys } = linesOf(this.view, this.columns);
    for (const { shares, color, alpha, thickness, dotted } of lines) {
      Object.assign(pen, { strokeStyle: color, globalAlpha: alpha, lineWidth: thickness });
      pen.setLineDash(dotted ? [3, 3] : []);
      pen.beginPath();
      shares.forEach((share, index) => pen.lineTo(this.side + index * this.gap, TOP + SPAN * (1 - share)));
      pen.stroke();
    }
    fill(this.legend, legend(keys));
  }

  /** A column's brush, also while it is being dragged. */
  brushOf(column) {
    return (this.drag?.key === column.key && this.drag.ends) || brushes().get(column.key);
  }

  drawAxes() {
    const down = (share) => (1 - share) * SPAN;
    const axis = (column, index) => {
      const ends = this.brushOf(column);
      const shares = ends && sharesOf(column, ends);
      const kept = describeBrush(column, ends);
      const pad = isDiscrete(column) ? DISCRETE_PAD : 0;
      const attributes = {
        "data-key": column.key,
        tabindex: 0,
        role: "slider",
        "aria-orientation": "vertical",
        "aria-label": `Filter by ${column.name}`,
        "aria-valuetext": kept,
        "aria-valuenow": Math.round(50 * (shares ? shares[0] + shares[1] : 1)),
        style: `left: ${this.side + index * this.gap}px; top: ${TOP}px; height: ${SPAN}px`,
        onkeydown: (event) => this.press(event, column),
      };
      const nameWidth = Math.min(this.gap - 8, 2 * this.side);
      return h(
        "div.axis",
        attributes,
        h("span.name", { title: column.name, style: `width: ${nameWidth}px` }, column.label),
        shares &&
          h("div.brush", {
            title: kept,
            style: `top: ${down(shares[1]) - pad}px; height: ${(shares[1] - shares[0]) * SPAN + 2 * pad}px`,
          }),
        column.ticks.map(([value, text]) =>
          h("span.tick", { style: `top: ${down(column.scale.share(value))}px` }, text),
        ),
        column.gutter &&
          h("span.tick", { style: `top: ${down(column.gutter.share)}px` }, h("em", null, column.gutter.text)),
      );
    };
    fill(this.axes, this.columns.map(axis));
  }

  shareAt(event) {
    return clamp(1 - (event.clientY - this.root.getBoundingClientRect().top - TOP) / SPAN, 0, 1);
  }

  columnAt(key) {
    return this.columns.find((each) => each.key === key);
  }

  startDrag(event) {
    const axis = event.target.closest(".axis");
    // A finger scrolls the page, unless it has tapped this axis before.
    if (!axis || event.button || (event.pointerType === "touch" && axis !== document.activeElement)) return;
    const column = this.columnAt(axis.dataset.key);
    const held = event.target.matches(".brush") && sharesOf(column, this.brushOf(column));
    this.drag = { key: column.key, from: this.shareAt(event), held, ends: null };
    this.root.setPointerCapture(event.pointerId);
  }

  moveDrag(event) {
    if (!this.drag) return;
    const { key, from, held, ends } = this.drag;
    const to = this.shareAt(event);
    if (!ends && Math.abs(to - from) * SPAN < 3) return;
    const shares = held ? shifted(held, to - from) : [Math.min(from, to), Math.max(from, to)];
    this.drag.ends = endsOf(this.columnAt(key), shares);
    this.drawAxes();
  }

  endDrag() {
    const { drag } = this;
    this.drag = null;
    if (drag) setBrush(this.columnAt(drag.key), drag.ends);
  }

  dropDrag() {
    this.drag = null;
    this.drawAxes();
  }

  press(event, column) {
    const way = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (!way && !["Escape", "Delete", "Backspace"].includes(event.key)) return;
    event.preventDefault();
    setBrush(column, way ? afterKey(column, this.brushOf(column), way, event.shiftKey) : null);
  }
}
