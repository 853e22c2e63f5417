// Trials as points: their look, their tooltips, their legend, and the strip for those without a score.

import { tagsOf } from "./columns.js";
import { number, whole } from "./format.js";
import { hover } from "./plotly.js";
import { sample, selection } from "./search.js";
import { colors } from "./theme.js";

export const MOST_POINTS = 500;
const MOST_WITHOUT_SCORE = 150;
const STRIP = 0.09;
// In the order of drawing.
const KINDS = ["cancelled", "stopped", "paused", "queued", "failed", "diverged", "completed", "running"];

export const BASELINE = { color: "baseline", text: "baseline" };

export function describe(row, view) {
  const score = (column) => {
    const seeds =
      row.rank && row.runs > 1 && `mean of ${row.runs} seeds, this one ${number(column.own(row), 5)}`;
    const end = column.of(row) !== null && column.divergedTo(row) && `then ${column.divergedTo(row)}`;
    const remarks = [seeds, end].filter(Boolean).join("; ");
    return `${column.label}: ${column.text(row) || "none"}${remarks && ` (${remarks})`}`;
  };
  const values = view.parameters.filter((column) => column.of(row) !== null).slice(0, 12);
  return hover(
    `Trial ${row.number}, ${row.state} at step ${row.step}`,
    [...tagsOf(row, view), row.unranked].filter(Boolean).join(", "),
    ...view.scores.map(score),
    ...values.map((column) => `${column.label}: ${column.text(row)}`),
  );
}

/**
 * Traces, and the keys of just those. A row whose `y` is null goes in the strip of `withStrip`. The rows
 * that are drawn `elsewhere` get only the marks of the baseline and the selection.
 */
export function dots(rows, view, x, y, elsewhere = []) {
  const chosen = selection();
  const inStrip = (row) => y(row) === null;
  const scored = rows.filter((row) => !inStrip(row));
  const shown = [
    ...sample(scored, MOST_POINTS),
    ...sample(rows.filter(inStrip), MOST_WITHOUT_SCORE),
  ].reverse();
  const trace = (members, marker, strip) => ({
    type: "scatter",
    mode: "markers",
    hoverinfo: "text",
    marker,
    x: members.map(x),
    y: members.map(strip ? () => 0 : y),
    text: members.map((row) => describe(row, view)),
    customdata: members.map((row) => row.number),
    ...(strip && { yaxis: "y2" }),
  });
  const traces = (members, marker) => [
    trace(members.filter(inStrip), marker, true),
    trace(
      members.filter((row) => !inStrip(row)),
      marker,
    ),
  ];
  const size = shown.length > 200 ? 5 : 7;
  const kindOf = (row) => (view.score.divergedTo(row) ? "diverged" : row.state);
  const [data, keys] = [[], []];
  for (const kind of KINDS) {
    const members = shown.filter((row) => kindOf(row) === kind);
    if (!members.length) continue;
    const [color, shape, symbol] = kind === "diverged" ? ["failed", "cross", "x"] : [kind, "dot", "circle"];
    data.push(...traces(members, { size, symbol, color: colors()[color], opacity: 0.8 }));
    keys.unshift({
      color,
      shape,
      text: `${whole(rows.filter((row) => kindOf(row) === kind).length)} ${kind}`,
    });
  }
  const ring = { size: 14, symbol: "circle-open", color: colors().text, line: { width: 1.5 } };
  const baseline = [...rows, ...elsewhere].filter((row) => row.baseline);
  const ringed = [...rows, ...elsewhere].filter((row) => chosen.has(row.number));
  data.push(
    ...traces(baseline, { size: 13, symbol: "star", color: colors().baseline }),
    ...traces(ringed, ring),
  );
  if (baseline.length) keys.push({ ...BASELINE, shape: "star" });
  return { data: data.filter((each) => each.x.length), keys };
}

/** Adds a strip named `text` beyond the worst end of the vertical axis, if a trace is meant for it. */
export function withStrip(figure, text, below) {
  if (!figure.data.some((trace) => trace.yaxis)) return figure;
  const { xaxis, yaxis, shapes = [] } = figure.layout;
  const domain = below ? [0, STRIP] : [1 - STRIP, 1];
  const band = { type: "rect", xref: "paper", yref: "paper", x0: 0, x1: 1, y0: domain[0], y1: domain[1] };
  const layout = {
    ...figure.layout,
    xaxis: { ...xaxis, anchor: below ? "y2" : "y" },
    yaxis: {
      ...yaxis,
      domain: below ? [STRIP + 0.03, 1] : [0, 0.97 - STRIP],
      showticklabels: figure.data.some((trace) => !trace.yaxis),
    },
    yaxis2: {
      domain,
      range: [-1, 1],
      fixedrange: true,
      showgrid: false,
      zeroline: false,
      automargin: true,
      ticklabelstandoff: 4,
      tickvals: [0],
      ticktext: [text],
    },
    shapes: [...shapes, { ...band, layer: "below", fillcolor: colors().grid, line: { width: 0 } }],
  };
  return { ...figure, layout };
}

/** What the trials among `rows` have in place of a score. */
export function nameOfLack(rows, column) {
  const names = new Set(rows.filter(column.lacks).map(column.divergedTo));
  return (names.size === 1 && [...names][0]) || "no score";
}
