// The search's charts, as data for Plotly.

import { hover, label } from "./chart.js";
import { number } from "./format.js";
import { extent, position, sample, selection, wantsLog } from "./search.js";
import { colors } from "./theme.js";

const MOST_POINTS = 500;
const MOST_RUNGS = 16;
const NO_SCORE = "No trial has a score yet.";

const valueAxis = (title, log) => ({ title, type: log ? "log" : "linear" });
const scored = (rows, column) => rows.filter((row) => column.of(row) !== null);
const noneOf = (view) => (view.ranked.length ? "No trial with a score matches the filters." : NO_SCORE);

function describe(row, view) {
  const values = [...view.scores, ...view.parameters]
    .filter((column) => column.of(row) !== null)
    .slice(0, 14);
  const head = `Trial ${row.number}, ${row.state} at step ${row.step}`;
  return hover(head, row.unranked, ...values.map((column) => `${column.name}: ${number(column.of(row))}`));
}

/** A trace for each state, the best drawn last, and a ring round each selected trial. */
function dots(rows, view, x, y) {
  const chosen = selection();
  const shown = sample(rows, MOST_POINTS).toReversed();
  const trace = (members, marker) => ({
    type: "scatter",
    mode: "markers",
    hoverinfo: "text",
    marker,
    x: members.map(x),
    y: members.map(y),
    text: members.map((row) => describe(row, view)),
    customdata: members.map((row) => row.number),
  });
  const size = shown.length > 200 ? 5 : 7;
  const states = ["cancelled", "stopped", "paused", "queued", "failed", "completed", "running"];
  const traces = states.map((state) =>
    trace(
      shown.filter((row) => row.state === state),
      { size, color: colors()[state], opacity: 0.8 },
    ),
  );
  const ring = { size: 14, symbol: "circle-open", color: colors().text, line: { width: 1.5 } };
  return [
    ...traces,
    trace(
      rows.filter((row) => chosen.has(row.number)),
      ring,
    ),
  ].filter((each) => each.x.length);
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
  if (!ranked.length) return NO_SCORE;
  const { spent, total } = byNumber ? { total: ordered.length - 1 } : computeSpent(ordered);
  const [unit, unitName] = total > 7200 ? [3600, "hours"] : total > 300 ? [60, "minutes"] : [1, "seconds"];
  const x = (row) => (byNumber ? row.number : (spent.get(row.number) ?? 0) / unit);
  const sign = score.maximize ? -1 : 1;
  const records = [];
  for (const row of ranked.toSorted((a, b) => x(a) - x(b))) {
    if (!records.length || sign * score.of(row) < sign * score.of(records.at(-1))) records.push(row);
  }
  const best = {
    type: "scatter",
    mode: "lines",
    hoverinfo: "skip",
    line: { shape: "hv", color: colors().text, width: 1.5 },
    x: [...records.map(x), byNumber ? total : total / unit],
    y: [...records, records.at(-1)].map(score.of),
  };
  const title = byNumber ? "trial" : `compute, in worker-${unitName}`;
  return {
    data: [best, ...dots(scored(view.matching, score), view, x, score.of)],
    layout: { xaxis: { title, rangemode: "tozero" }, yaxis: valueAxis(score.name, score.log) },
  };
}

export function frontFigure(view, front, across, up) {
  const at = (index) => (row) => (row.means ?? row.scores)[index];
  const rows = view.matching.filter((row) => row.rank);
  if (!rows.length) return noneOf(view);
  const leading = view.ranked
    .filter((row) => front.has(row.number))
    .sort((a, b) => at(across)(a) - at(across)(b));
  const [x, y] = [view.scores[across], view.scores[up]];
  const others = dots(
    rows.filter((row) => !front.has(row.number) || selection().has(row.number)),
    view,
    at(across),
    at(up),
  );
  const edge = {
    // With more objectives the front is a surface, and a line through its shadow would mislead.
    type: "scatter",
    mode: view.scores.length === 2 ? "lines+markers" : "markers",
    hoverinfo: "text",
    line: { shape: x.maximize ? "vh" : "hv", color: colors()["series-1"], width: 1.5 },
    marker: { size: 9, symbol: "diamond", color: colors()["series-1"] },
    x: leading.map(at(across)),
    y: leading.map(at(up)),
    text: leading.map((row) => describe(row, view)),
    customdata: leading.map((row) => row.number),
  };
  const axis = ({ name, maximize, log }) =>
    valueAxis(`${name} (${maximize ? "higher" : "lower"} is better)`, log);
  return { data: [...others, edge], layout: { xaxis: axis(x), yaxis: axis(y) } };
}

export function parameterFigure(view, column) {
  const rows = scored(view.matching, view.score).filter((row) => column.of(row) !== null);
  if (!rows.length) return noneOf(view);
  const jitter = (row) => (column.choices ? (((row.number * 0.7548776662) % 1) - 0.5) * 0.4 : 0);
  const every = Math.ceil((column.choices?.length ?? 0) / 12);
  const ticks = column.choices?.map((_, index) => index).filter((index) => index % every === 0);
  const xaxis = column.choices
    ? {
        title: column.name,
        range: column.extent.slice(),
        showgrid: false,
        tickvals: ticks,
        ticktext: ticks.map((index) => label(number(column.choices[index]), 16)),
      }
    : { ...valueAxis(column.name, column.log), nticks: 5 };
  return {
    data: dots(rows, view, (row) => position(column, row) + jitter(row), view.score.of),
    layout: { xaxis, yaxis: valueAxis(view.score.name, view.score.log) },
  };
}

/** `lines` have `x`, `y`, `name`, `color` and `width`, and `number` if a click should open that trial. */
export function curvesFigure(lines, metric, rungs, logSteps = false) {
  const drawn = lines.filter((line) => line.y.some((value) => value !== null));
  if (!drawn.length) return `No finite ${metric} has been reported.`;
  const [first, last] = extent(drawn.flatMap((line) => [line.x[0], line.x.at(-1)]));
  const log = logSteps && first > 0;
  const marked = rungs.length > MOST_RUNGS ? [] : rungs;
  const trace = ({ x, y, name, color, width, number: trial }) => ({
    type: "scatter",
    x,
    y,
    line: { color, width },
    marker: { color, size: 5 },
    hoverinfo: "text",
    // A point with no neighbour has no line to show it.
    mode:
      y.length === 1 || y.includes(null) || (drawn.length === 1 && y.length < 40) ? "lines+markers" : "lines",
    text: x.map((step, index) => hover(name, `step ${number(step, 7)}: ${number(y[index], 6)}`)),
    customdata: trial === undefined ? undefined : x.map(() => trial),
  });
  return {
    data: drawn.map(trace),
    layout: {
      xaxis: {
        ...valueAxis("step", log),
        showgrid: !marked.length,
        ...(!log && last - first < 7 && { dtick: 1 }),
      },
      yaxis: valueAxis(metric, wantsLog(drawn.flatMap((line) => extent(line.y)))),
      shapes: marked.map((step) => ({
        type: "line",
        x0: step,
        x1: step,
        yref: "paper",
        y0: 0,
        y1: 1,
        layer: "below",
        line: { color: colors().muted, width: 1, dash: "3px,3px" },
      })),
      annotations: marked.map((step) => ({
        x: log ? Math.log10(step) : step,
        yref: "paper",
        y: 1,
        yanchor: "bottom",
        text: String(step),
        showarrow: false,
        font: { size: 10 },
      })),
    },
  };
}
