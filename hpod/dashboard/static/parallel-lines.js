// What the parallel coordinates show, for the page and for a downloaded picture alike.

import { clamp } from "./brush.js";
import { ticksOf } from "./figures.js";
import { BASELINE, nameOfLack } from "./marks.js";
import { label } from "./plotly.js";
import { position, sample, seriesOf } from "./search.js";
import { colors, shade } from "./theme.js";

const [MOST_LINES, MOST_DIMMED, MOST_WITHOUT_SCORE, SHADES] = [400, 150, 60, 10];
const GUTTER = -0.1;

/** The columns with their `ticks`, and with a `gutter` below the axis if some line has no value on it. */
export function axesOf(view) {
  const axis = (column, gutter) => ({
    ...column,
    ticks: ticksOf(column, 10),
    gutter: gutter && { share: GUTTER, text: gutter },
  });
  const lack = (column) => view.ordered.some(column.lacks) && nameOfLack(view.ordered, column);
  return [
    ...view.parameters.map((column) => axis(column, column.optional && "unused")),
    ...view.scores.map((column) => axis(column, lack(column))),
  ];
}

/** In the order of drawing. Each has its `shares` of the axes, and its look. */
export function linesOf(view, columns) {
  const { matching, ordered, ranked, score } = view;
  const [lines, keys] = [[], []];
  const add = (rows, color, alpha, thickness, key) => {
    for (const row of rows) {
      const shares = columns.map((column) => {
        const value = position(column, row);
        return value === null ? GUTTER : column.scale.share(value);
      });
      lines.push({ shares, color, alpha, thickness, dotted: key?.shape === "dotted" });
    }
    if (key && rows.length) keys.push({ shape: "stroke", ...key });
  };
  const addNamed = (rows, key, alpha, thickness) => add(rows, colors()[key.color], alpha, thickness, key);
  const hasScore = (row) => score.of(row) !== null;
  if (matching !== ordered) add(sample(ordered.filter(hasScore), MOST_DIMMED), colors().dim, 0.3, 1);
  const lacking = sample(matching.filter(score.lacks), MOST_WITHOUT_SCORE);
  addNamed(lacking, { color: "failed", text: nameOfLack(lacking, score) }, 0.45, 1);
  const scored = sample(matching.filter(hasScore), MOST_LINES);
  const shades = Array.from({ length: SHADES + 1 }, (_, index) => shade(index / SHADES));
  const alpha = clamp(6 / Math.sqrt(scored.length), 0.3, 0.85);
  for (const row of scored.toReversed()) {
    // The root spends more of the colours on the best trials.
    const share = row.place === null ? 1 : Math.sqrt(row.place / ranked.length);
    add([row], shades[Math.round(share * SHADES)], alpha, 1);
  }
  const leaders = matching.filter((row) => row.place === 0);
  addNamed(leaders, { color: "text", text: view.leaderName }, 1, 2);
  for (const row of view.selected)
    addNamed([row], { color: seriesOf(row), text: `trial ${row.number}` }, 1, 2.5);
  const baseline = matching.filter((row) => row.baseline);
  addNamed(baseline, { ...BASELINE, shape: "dotted" }, 1, 2.5);
  return { lines, keys };
}

export function parallelFigure(view, columns) {
  const { lines, keys } = linesOf(view, columns);
  const places = [...columns.keys()];
  const trace = ({ shares, color, alpha, thickness, dotted }) => ({
    type: "scatter",
    mode: "lines",
    x: places,
    y: shares,
    opacity: alpha,
    line: { color, width: thickness, dash: dotted ? "dot" : "solid" },
  });
  const tick = (x, y, text) => {
    return {
      x,
      y,
      text: label(text),
      xanchor: "right",
      showarrow: false,
      bgcolor: colors().card,
      opacity: 0.85,
    };
  };
  const ticks = columns.flatMap((column, x) => [
    ...column.ticks.map(([value, text]) => tick(x, column.scale.share(value), text)),
    ...(column.gutter ? [tick(x, GUTTER, column.gutter.text)] : []),
  ]);
  const axis = (x) => ({
    type: "line",
    x0: x,
    x1: x,
    y0: 0,
    y1: 1,
    line: { color: colors().muted, width: 1 },
  });
  const longest = Math.max(...columns.map((column) => column.label.length));
  return {
    data: lines.map(trace),
    keys,
    width: 260 + columns.length * Math.max(130, 7.5 * longest),
    layout: {
      xaxis: {
        side: "top",
        range: [-0.8, columns.length - 0.5],
        showgrid: false,
        showline: false,
        tickvals: places,
        ticktext: columns.map((column) => label(column.label)),
      },
      yaxis: { visible: false, range: [GUTTER - 0.05, 1.05] },
      shapes: places.map(axis),
      annotations: ticks,
    },
  };
}
