// Attempts over time, in a lane for each worker or device.

import { duration, localTime } from "./format.js";
import { abridge } from "./labels.js";
import { BASELINE } from "./marks.js";
import { hover, label } from "./plotly.js";
import { colors } from "./theme.js";

/** The colour of each outcome, where it is not that of the state with its name. */
const COLORS = {
  error: "failed",
  crashed: "failed",
  timeout: "failed",
  out_of_memory: "failed",
  lost: "paused",
  superseded: "paused",
  preempted: "paused",
};
const LEGEND = {
  completed: "completed",
  stopped: "stopped",
  running: "running",
  failed: "failed",
  paused: "paused or interrupted",
  cancelled: "cancelled",
};
const colorOf = (outcome) => COLORS[outcome] ?? outcome;
export const isLost = ({ outcome }) => outcome === "lost" || outcome === "superseded";

const natural = new Intl.Collator("en", { numeric: true }).compare;

/** Attempts that overlap in a lane, as on a shared device, get a row each. */
export function arrange(attempts, byDevice, now) {
  const lanes = new Map();
  for (const attempt of attempts.toSorted((a, b) => a.started - b.started)) {
    const { host, devices, worker, started } = attempt;
    const ended = Math.max(started, attempt.ended ?? now);
    const names = !byDevice
      ? [worker]
      : devices.length
        ? devices.map((each) => `${host} GPU ${each}`)
        : [`${host} CPU`];
    for (const name of names) {
      if (!lanes.has(name)) lanes.set(name, []);
      const rows = lanes.get(name);
      const row = rows.find((each) => each.at(-1).ended <= started) ?? rows[rows.push([]) - 1];
      row.push({ ...attempt, ended });
    }
  }
  return [...lanes]
    .sort(([a], [b]) => natural(a, b))
    .flatMap(([name, rows]) => rows.map((bars, index) => ({ name: index ? "" : name, bars })));
}

export function timelineFigure(rows) {
  if (!rows.length) return "No trial has started yet.";
  const bars = rows.flatMap((row, y) => row.bars.map((bar) => ({ ...bar, y })));
  const describe = (bar) =>
    hover(
      `${bar.experiment}, trial ${bar.trial}${bar.baseline ? ", baseline" : ""}`,
      bar.attempt > 1 && `attempt ${bar.attempt}, from step ${bar.from_step}`,
      `${bar.outcome.replaceAll("_", " ")}, ${duration(bar.ended - bar.started)}`,
      bar.reason,
      `${bar.worker}, ${bar.devices.length ? `GPU ${bar.devices.join(", ")}` : "CPU"}`,
    );
  const common = (members) => ({
    y: members.map((bar) => bar.y),
    hoverinfo: "text",
    hovertext: members.map(describe),
    customdata: members.map((bar) => `${bar.trial} ${bar.experiment}`),
  });
  const marks = (members, at, symbol, color) => ({
    type: "scatter",
    mode: "markers",
    ...common(members),
    x: members.map((bar) => localTime(bar[at])),
    cliponaxis: false,
    marker: { symbol, size: 11, color, line: { color: colors().card, width: 1 } },
  });
  // An outline parts neighbours. A thin bar, which it would hide, is outlined in its own colour.
  const extent =
    bars.reduce((last, bar) => Math.max(last, bar.ended), -Infinity) -
    bars.reduce((first, bar) => Math.min(first, bar.started), Infinity);
  const fill = (bar) => colors()[colorOf(bar.outcome)];
  const outline = (bar) => (bar.ended - bar.started > extent / 300 ? colors().card : fill(bar));
  const spans = {
    type: "bar",
    orientation: "h",
    width: 0.7,
    ...common(bars),
    base: bars.map((bar) => localTime(bar.started)),
    x: bars.map((bar) => (bar.ended - bar.started) * 1000),
    marker: { color: bars.map(fill), line: { color: bars.map(outline), width: 1 } },
  };
  const restarts = bars.filter((bar) => bar.attempt > 1);
  const losses = bars.filter(isLost);
  const baseline = bars.filter((bar) => bar.baseline);
  const used = new Set(bars.map((bar) => colorOf(bar.outcome)));
  const lanes = rows.map((row) => row.name).filter(Boolean);
  const short = abridge(lanes, 40);
  return {
    data: [
      spans,
      marks(restarts, "started", "triangle-right", colors().text),
      marks(losses, "ended", "x", colors().failed),
      marks(baseline, "started", "star", colors().baseline),
    ],
    keys: [
      ...Object.entries(LEGEND).map(([color, text]) => used.has(color) && { color, text }),
      losses.length > 0 && { color: "failed", text: "worker lost", shape: "cross" },
      restarts.length > 0 && { color: "text", text: "restart", shape: "arrow" },
      baseline.length > 0 && { ...BASELINE, shape: "star" },
    ].filter(Boolean),
    height: Math.max(240, 80 + 24 * rows.length),
    layout: {
      barmode: "overlay",
      margin: { l: 56, r: 12, t: 4, b: 40 },
      xaxis: { type: "date", nticks: 10 },
      yaxis: {
        fixedrange: true,
        showgrid: false,
        range: [rows.length - 0.5, -0.5],
        tickvals: rows.map((_, index) => index),
        ticktext: rows.map((row) => label(short[lanes.indexOf(row.name)] ?? "")),
      },
    },
  };
}
