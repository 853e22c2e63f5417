// Parallel coordinates. They are drawn here because Plotly's need WebGL and cannot be brushed by keyboard.

import { setOptions } from "./address.js";
import { fill, h } from "./dom.js";
import { number, shorten } from "./format.js";
import { brushes, position, sample, selection } from "./search.js";
import { colors, shade } from "./theme.js";
import { roundValues } from "./ticks.js";

const [TOP, SPAN, GUTTER, HEIGHT] = [34, 216, 22, 284];
const [SIDE, LEAST_GAP] = [64, 96];
const [MOST_LINES, MOST_DIMMED, SHADES] = [400, 150, 10];
const KEY_STEP = 0.05;

const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

/** Between a column's values and shares of its axis, which run from 0 at the foot to 1. */
function scaleOf({ extent, log }) {
  const [low, high] = (extent[0] <= extent[1] ? extent : [1, 1]).map((end) => (log ? Math.log10(end) : end));
  const width = high - low;
  return {
    share: (value) => (width ? ((log ? Math.log10(value) : value) - low) / width : 0.5),
    value: (share) => (log ? 10 ** (low + share * width) : low + share * width),
  };
}

function ticksOf(column) {
  const [low, high] = column.extent;
  if (column.choices) {
    const every = Math.ceil(column.choices.length / 10);
    return column.choices
      .map((each, index) => [index, shorten(number(each), 13)])
      .filter(([i]) => i % every === 0);
  }
  if (!(low < high)) return low === high ? [[low, number(low)]] : [];
  return roundValues(low, high, column).map((value) => [value, number(value, 6)]);
}

export class Parallel {
  constructor() {
    this.canvas = h("canvas", { "aria-hidden": "true" });
    this.axes = h("div");
    this.root = h("div.parallel", { style: `height: ${HEIGHT}px` }, this.canvas, this.axes);
    this.root.onpointerdown = (event) => this.startDrag(event);
    this.root.onpointermove = (event) => this.moveDrag(event);
    this.root.onpointerup = () => this.endDrag();
    this.root.onpointercancel = () => (this.drag = null);
    new ResizeObserver(() => this.view && this.draw(this.view)).observe(this.root);
  }

  draw(view) {
    this.view = view;
    this.columns = [...view.parameters, ...view.scores].map((column) => ({
      ...column,
      scale: scaleOf(column),
    }));
    const gaps = Math.max(1, this.columns.length - 1);
    const width = Math.max(this.root.clientWidth, 2 * SIDE + gaps * LEAST_GAP);
    this.gap = (width - 2 * SIDE) / gaps;
    this.drawAxes();
    const basis = [view.matching, width, colors()];
    if (!basis.every((each, index) => each === this.basis?.[index])) this.drawLines(width);
    this.basis = basis;
  }

  drawLines(width) {
    const { matching, ordered, ranked } = this.view;
    const ratio = devicePixelRatio;
    Object.assign(this.canvas, { width: width * ratio, height: HEIGHT * ratio });
    this.canvas.style.width = `${width}px`;
    const pen = this.canvas.getContext("2d");
    pen.scale(ratio, ratio);
    const stroke = (row, color, alpha, thickness) => {
      Object.assign(pen, { strokeStyle: color, globalAlpha: alpha, lineWidth: thickness });
      pen.beginPath();
      this.columns.forEach((column, index) => {
        const value = position(column, row);
        pen.lineTo(
          SIDE + index * this.gap,
          TOP + (value === null ? SPAN + GUTTER : SPAN * (1 - column.scale.share(value))),
        );
      });
      pen.stroke();
    };
    const hasScore = (row) => this.view.score.of(row) !== null;
    if (matching !== ordered)
      sample(ordered.filter(hasScore), MOST_DIMMED).forEach((row) => stroke(row, colors().dim, 0.3, 1));
    const lines = sample(matching.filter(hasScore), MOST_LINES);
    const shades = Array.from({ length: SHADES + 1 }, (_, index) => shade(index / SHADES));
    const alpha = clamp(6 / Math.sqrt(lines.length), 0.3, 0.85);
    for (const row of lines.toReversed()) {
      // The root spends more of the colours on the best trials.
      const share = row.place === null ? 1 : Math.sqrt(row.place / ranked.length);
      stroke(row, shades[Math.round(share * SHADES)], alpha, 1);
    }
    const chosen = [...selection()];
    if (lines[0]?.place === 0) stroke(lines[0], colors().text, 1, 2);
    for (const row of ordered.filter((each) => chosen.includes(each.number))) {
      stroke(row, colors()[`series-${chosen.indexOf(row.number) % 6}`], 1, 2.5);
    }
  }

  /** A column's brush as two shares of its axis, or null. */
  sharesOf(column) {
    if (this.drag?.key === column.key && this.drag.shares) return this.drag.shares;
    return (
      brushes()
        .get(column.key)
        ?.map((end) => clamp(column.scale.share(end) || 0, 0, 1)) ?? null
    );
  }

  drawAxes() {
    const down = (share) => `${(1 - share) * SPAN}px`;
    fill(
      this.axes,
      this.columns.map((column, index) => {
        const [shares, ends] = [this.sharesOf(column), brushes().get(column.key)];
        const kept = !ends
          ? "all"
          : column.choices
            ? column.choices.filter((_, place) => place >= ends[0] && place <= ends[1]).join(", ") || "none"
            : ends.map((end) => number(end)).join(" to ");
        const attributes = {
          "data-key": column.key,
          tabindex: 0,
          role: "slider",
          "aria-orientation": "vertical",
          "aria-label": `Filter by ${column.name}`,
          "aria-valuetext": kept,
          "aria-valuenow": Math.round(50 * (shares ? shares[0] + shares[1] : 1)),
          style: `left: ${SIDE + index * this.gap}px; top: ${TOP}px; height: ${SPAN}px`,
          onkeydown: (event) => this.press(event, column),
        };
        return h(
          "div.axis",
          attributes,
          h(
            "span.name",
            { title: column.name, style: `max-width: ${Math.min(this.gap - 8, 2 * SIDE)}px` },
            h("bdi", null, column.name),
          ),
          shares &&
            h("div.brush", {
              title: kept,
              style: `top: ${down(shares[1])}; height: ${(shares[1] - shares[0]) * SPAN}px`,
            }),
          ticksOf(column).map(([value, text]) =>
            h("span.tick", { style: `top: ${down(column.scale.share(value))}` }, text),
          ),
          column.optional && h("span.tick", { style: `top: ${SPAN + GUTTER}px` }, h("em", null, "unused")),
        );
      }),
    );
  }

  setBrush(column, shares) {
    // A brush that touches an end reaches a little past it, so that rounding cannot drop the trial there.
    const end = (share) =>
      +column.scale.value(share >= 1 ? 1.001 : share <= 0 ? -0.001 : share).toPrecision(8);
    setOptions({ [`brush.${column.key}`]: shares && shares.map(end).join(","), page: null });
  }

  shareAt(event) {
    return clamp(1 - (event.clientY - this.root.getBoundingClientRect().top - TOP) / SPAN, 0, 1);
  }

  startDrag(event) {
    const key = event.target.closest(".axis")?.dataset.key;
    if (!key || event.button) return;
    const held =
      event.target.matches(".brush") && this.sharesOf(this.columns.find((each) => each.key === key));
    this.drag = { key, from: this.shareAt(event), held, shares: null };
    this.root.setPointerCapture(event.pointerId);
  }

  moveDrag(event) {
    if (!this.drag) return;
    const [{ from, held, shares }, to] = [this.drag, this.shareAt(event)];
    if (!shares && Math.abs(to - from) * SPAN < 3) return;
    this.drag.shares = held ? shifted(held, to - from) : [Math.min(from, to), Math.max(from, to)];
    this.drawAxes();
  }

  endDrag() {
    const { key, shares } = this.drag ?? {};
    this.drag = null;
    if (key)
      this.setBrush(
        this.columns.find((each) => each.key === key),
        shares,
      );
  }

  press(event, column) {
    const way = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (!way && !["Escape", "Delete", "Backspace"].includes(event.key)) return;
    event.preventDefault();
    if (!way) return this.setBrush(column, null);
    const step = column.choices ? 1 / column.choices.length : KEY_STEP;
    const [now, first] = [this.sharesOf(column), column.choices ? step : 0.25];
    if (!now) return this.setBrush(column, way > 0 ? [1 - first, 1] : [0, first]);
    if (!event.shiftKey) return this.setBrush(column, shifted(now, way * step));
    const size = clamp(now[1] - now[0] + way * step, step, 1);
    this.setBrush(column, shifted([now[0], now[0] + size], 0));
  }
}

function shifted([low, high], by) {
  const allowed = clamp(by, -low, 1 - high);
  return [low + allowed, high + allowed];
}
