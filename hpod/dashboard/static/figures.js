// The search's charts. A figure is `{ data, layout }` for Plotly, and the `keys` of its legend.

import { number } from "./format.js";
import { describe, dots, nameOfLack, withStrip } from "./marks.js";
import { hover, label } from "./plotly.js";
import { extent, position, wantsLog } from "./search.js";
import { colors } from "./theme.js";
import { roundValues } from "./ticks.js";

const MOST_RUNGS = 16;
const NO_SCORE = "No trial has a score yet.";

const valueAxis = (title, log) => ({ title, type: log ? "log" : "linear" });
const plottable = ({ matching, score }) =>
  matching.filter((row) => score.of(row) !== null || score.lacks(row));
const noneOf = (view) => (view.ranked.length ? "No trial with a score matches the filters." : NO_SCORE);

/** The scores of `rows` up, and `x` across. */
function scoreFigure(rows, view, x, xaxis, behind = []) {
  const { score } = view;
  const { data, keys } = dots(rows, view, x, score.of);
  const layout = { xaxis, yaxis: valueAxis(score.label, score.log) };
  return withStrip({ data: [...behind, ...data], keys, layout }, nameOfLack(rows, score), score.maximize);
}

/** By trial number: the seconds that all workers together had spent when that trial last ran. */
function computeSpent(rows) {
  const events = rows.flatMap((row) =>
    row.spans.flatMap(([from, to]) => [
      [from, 1, row],
      [to, -1, row],
    ]),
  );
  const spent = new Map();
  let [total, running, before] = [0, 0, 0];
  for (const [time, change, row] of events.sort((a, b) => a[0] - b[0])) {
    total += running * (time - before);
    [running, before] = [running + change, time];
    spent.set(row.number, total);
  }
  return { spent, total };
}

export function progressFigure(view, byNumber) {
  const { score, ordered, ranked } = view;
  const rows = plottable(view);
  if (!ranked.length && !rows.length) return NO_SCORE;
  const { spent, total } = byNumber ? { total: ordered.length - 1 } : computeSpent(ordered);
  const [unit, unitName] = total > 7200 ? [3600, "hours"] : total > 300 ? [60, "minutes"] : [1, "seconds"];
  const x = (row) => (byNumber ? row.number : (spent.get(row.number) ?? 0) / unit);
  // By place and not by score, so that the line ends at the best trial even if a luckier one was seen.
  const records = [];
  for (const row of ranked.toSorted((a, b) => x(a) - x(b))) {
    if (!records.length || row.place < records.at(-1).place) records.push(row);
  }
  const best = records.length > 0 && {
    type: "scatter",
    mode: "lines",
    hoverinfo: "skip",
    line: { shape: "hv", color: colors().text, width: 1.5 },
    x: [...records.map(x), byNumber ? total : total / unit],
    y: [...records, records.at(-1)].map(score.of),
  };
  const title = byNumber ? "trial" : `compute, in worker-${unitName}`;
  return scoreFigure(rows, view, x, { title, rangemode: "tozero" }, best ? [best] : []);
}

export function frontFigure(view, x, y) {
  const rows = view.matching.filter((row) => row.rank);
  if (!rows.length) return noneOf(view);
  const leading = view.ranked.filter((row) => view.front.has(row.number)).sort((a, b) => x.of(a) - x.of(b));
  const edge = {
    // With more objectives the front is a surface, and a line through its shadow would mislead.
    type: "scatter",
    mode: view.scores.length === 2 ? "lines+markers" : "markers",
    hoverinfo: "text",
    line: { shape: x.maximize ? "vh" : "hv", color: colors()["series-1"], width: 1.5 },
    marker: { size: 9, symbol: "diamond", color: colors()["series-1"] },
    x: leading.map(x.of),
    y: leading.map(y.of),
    text: leading.map((row) => describe(row, view)),
    customdata: leading.map((row) => row.number),
  };
  const behind = rows.filter((row) => !view.front.has(row.number));
  const lacking = view.matching.filter((row) => x.of(row) !== null && y.lacks(row));
  const { data, keys } = dots([...behind, ...lacking], view, x.of, y.of, leading);
  const axis = ({ label, maximize, log }) =>
    valueAxis(`${label} (${maximize ? "higher" : "lower"} is better)`, log);
  const figure = {
    data: [...data, edge],
    keys: [{ color: "series-1", shape: "diamond", text: "no other is better in every objective" }, ...keys],
    layout: { xaxis: axis(x), yaxis: axis(y) },
  };
  return withStrip(figure, nameOfLack(lacking, y), y.maximize);
}

/** Pairs of a place along a column's axis and its label. */
export function ticksOf(column, mostChoices) {
  if (column.choices) {
    const every = Math.ceil(column.choices.length / mostChoices);
    return column.marks.filter(([place]) => place % every === 0);
  }
  const [low, high] = column.span ?? column.extent;
  const round = low === high ? [low] : roundValues(low, high, column);
  return [...(column.marks ?? []), ...round.map((value) => [value, number(value, 6)])];
}

export function parameterFigure(view, column) {
  const rows = plottable(view).filter((row) => column.of(row) !== null);
  if (!rows.length) return noneOf(view);
  const jitter = (row) => (column.choices ? (((row.number * 0.7548776662) % 1) - 0.5) * 0.4 : 0);
  const xaxis = column.choices
    ? { title: column.label, range: column.extent.slice(), showgrid: false }
    : { ...valueAxis(column.label, column.log), nticks: 5 };
  if (column.marks.length) {
    const ticks = ticksOf(column, 12);
    xaxis.tickvals = ticks.map(([place]) => place);
    xaxis.ticktext = ticks.map(([, text]) => label(text));
  }
  return scoreFigure(rows, view, (row) => position(column, row) + jitter(row), xaxis);
}

export function importanceFigure(shares, objective) {
  const bars = {
    type: "bar",
    orientation: "h",
    x: shares.map(([, share]) => share),
    y: [...shares.keys()],
    marker: { color: colors().accent },
  };
  const names = { tickvals: bars.y, ticktext: shares.map(([name]) => label(name)) };
  return {
    data: [bars],
    height: 100 + 30 * shares.length,
    layout: {
      xaxis: { title: `importance for ${objective}`, tickformat: ".0%" },
      yaxis: { ...names, autorange: "reversed", showgrid: false },
    },
  };
}

/**
 * `lines` have `x`, `y`, `name`, `color` and `width`. They may have `dash`, `keys` for the legend, and a
 * `number` if a click should open that trial. A null in `y` is a value that was not finite.
 */
export function curvesFigure(lines, title, rungs, { logSteps = false, maximize = false } = {}) {
  const reported = lines.filter((line) => line.x.length);
  if (!reported.length) return `No ${title} has been reported.`;
  const drawn = reported.filter((line) => line.y.some((value) => value !== null));
  const diverged = reported.filter((line) => line.y.includes(null));
  const [first, last] = extent(reported.flatMap((line) => [line.x[0], line.x.at(-1)]));
  const log = logSteps && first > 0;
  const marked = rungs.length > MOST_RUNGS ? [] : rungs;
  const trace = ({ x, y, name, color, width, dash, number: trial }) => ({
    type: "scatter",
    x,
    y,
    line: { color, width, dash },
    marker: { color, size: 5 },
    hoverinfo: "text",
    // A point with no neighbour has no line to show it.
    mode:
      y.length === 1 || y.includes(null) || (drawn.length === 1 && y.length < 40) ? "lines+markers" : "lines",
    text: x.map((step, index) => hover(name, `step ${number(step, 7)}: ${number(y[index], 6)}`)),
    customdata: trial === undefined ? undefined : x.map(() => trial),
  });
  const lostAt = (line) => line.x[line.y.indexOf(null)];
  const losses = {
    type: "scatter",
    mode: "markers",
    yaxis: "y2",
    x: diverged.map(lostAt),
    y: diverged.map(() => 0),
    marker: { symbol: "x", size: 7, color: colors().failed },
    hoverinfo: "text",
    text: diverged.map((line) => hover(line.name, `NaN or infinite at step ${number(lostAt(line), 7)}`)),
    customdata: diverged.map((line) => line.number ?? null),
  };
  const named = drawn.toReversed().flatMap((line) => line.keys ?? []);
  const figure = {
    data: [...(diverged.length ? [losses] : []), ...drawn.map(trace)],
    keys: [
      ...new Map(named.map((key) => [key.text, key])).values(),
      ...(diverged.length ? [{ color: "failed", shape: "cross", text: "NaN or infinite" }] : []),
      ...(marked.length ? [{ color: "muted", shape: "dashes", text: "rung" }] : []),
    ],
    layout: {
      xaxis: {
        ...valueAxis("step", log),
        showgrid: !marked.length,
        ...(!log && last - first < 7 && { dtick: 1 }),
      },
      yaxis: valueAxis(title, wantsLog(drawn.flatMap((line) => extent(line.y)))),
      ...rungMarks(marked, log),
    },
  };
  return withStrip(figure, "NaN", maximize);
}

function rungMarks(steps, log) {
  return {
    shapes: steps.map((step) => ({
      type: "line",
      x0: step,
      x1: step,
      yref: "paper",
      y0: 0,
      y1: 1,
      layer: "below",
      line: { color: colors().muted, width: 1, dash: "3px,3px" },
    })),
    annotations: steps.map((step) => ({
      x: log ? Math.log10(step) : step,
      yref: "paper",
      y: 1,
      yanchor: "bottom",
      text: String(step),
      showarrow: false,
      font: { size: 10 },
    })),
  };
}
