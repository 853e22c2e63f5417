// What the page knows of each trial, as columns. Tables, charts, tooltips and Find all read these.
//
// A column has a `key`, a `name`, `of(row)`, which is the value or null, and `text(row)`, as it is shown.

import { option } from "./address.js";
import { duration, number } from "./format.js";
import { abridge, valueTexts } from "./labels.js";
import { extent, wantsLog } from "./search.js";

const METRICS_AT_FIRST = 8;
const MOST_STRAYS = 3;
const [NAME_LENGTH, CHOICE_LENGTH] = [30, 18];

const isNumber = (value) => typeof value === "number";

/** A score is the mean over the configuration's seeds where it has several, as it is for `hpod best`. */
export function scoreColumn({ name, maximize }, index, rows) {
  const own = (row) => row.scores[index];
  const of = (row) => (row.rank && row.means ? row.means[index] : own(row));
  const divergedTo = (row) => (typeof row.last[index] === "string" ? row.last[index] : null);
  const gaveUp = (row) => row.state === "failed" || row.state === "completed";
  const values = rows.map(of);
  return {
    key: `score:${name}`,
    name,
    maximize,
    of,
    own,
    divergedTo,
    /** Whether it has no score, and not merely none yet. */
    lacks: (row) => of(row) === null && (divergedTo(row) !== null || gaveUp(row)),
    text: (row) => number(of(row) ?? divergedTo(row), 5),
    extent: extent(values),
    log: wantsLog(values),
  };
}

/** Values may lie outside the prior: the baseline's, and those from before an update of the space. */
export function parameterColumn({ name, log, choices }, place, rows) {
  const of = (row) => row.params[place] ?? null;
  const values = rows.map(of).filter((value) => value !== null);
  const column = { key: `param:${name}`, name, of, optional: values.length < rows.length };
  const fits = (value) => isNumber(value) && (!log || value > 0);
  const numbers = values.filter(fits);
  const strays = [...new Set(values.filter((value) => !fits(value)))];
  const text = (row) => number(of(row));
  if (!choices && (numbers.length || !values.length) && strays.length <= MOST_STRAYS)
    return { ...column, text, ...numberAxis(numbers, strays, log) };
  if (!choices && values.every(isNumber)) return { ...column, text, ...numberAxis(values, [], false) };
  const listed = [...new Set([...(choices ?? []), ...values])];
  if (listed.every(isNumber)) listed.sort((a, b) => a - b);
  const texts = valueTexts(listed);
  const short = abridge([...texts.values()], CHOICE_LENGTH);
  const medium = abridge([...texts.values()], 2 * CHOICE_LENGTH);
  const places = new Map(listed.map((value, index) => [value, index]));
  return {
    ...column,
    text: (row) => medium[places.get(of(row))] ?? "",
    left: listed.some((value) => !isNumber(value)),
    choices: listed,
    places,
    marks: short.map((label, index) => [index, label]),
    extent: [-0.5, listed.length - 0.5],
  };
}

// A value that the axis cannot hold, such as 0 on a logarithmic one, gets a labelled place below the others.
function numberAxis(numbers, strays, log) {
  const [low, high] = extent(numbers);
  const below = (steps) =>
    log ? low / Math.max(2, (high / low) ** 0.15) ** steps : low - steps * ((high - low) * 0.15 || 1);
  const places = new Map(strays.map((value, index) => [value, below(index + 1)]));
  const labels = abridge([...valueTexts(strays).values()], CHOICE_LENGTH);
  return {
    log,
    whole: !strays.length && numbers.every(Number.isInteger),
    places,
    marks: [...places.values()].map((at, index) => [at, labels[index]]),
    span: [low, high],
    extent: [strays.length ? below(strays.length) : low, high],
  };
}

/** Gives each column the `label` for where room is short. */
export function addLabels(columns) {
  const labels = abridge(
    columns.map(({ name }) => name),
    NAME_LENGTH,
  );
  columns.forEach((column, index) => (column.label = labels[index]));
}

/** The metrics besides the objectives. The address's `column.NAME` shows or hides one. */
export function metricColumns(metrics, objectives) {
  return metrics.slice(objectives).map((metric, index) => {
    const place = objectives + index;
    const usual = index < METRICS_AT_FIRST;
    const chosen = option(`column.${metric}`);
    const of = (row) => row.last[place] ?? null;
    const shown = chosen === null ? usual : chosen === "1";
    const text = (row) => number(of(row));
    return { key: `last:${metric}`, name: `last ${metric}`, metric, place, usual, shown, of, text };
  });
}

/** The words that stand beside a trial's number. */
export function tagsOf(row, view) {
  return [
    view.front.has(row.number) && "front",
    row === view.best && "best",
    row.baseline && "baseline",
    row.confirming && `confirms ${view.firstRuns.get(row.point)}`,
  ].filter(Boolean);
}

/** The words that stand beside its state. */
export function flagsOf(row, view) {
  const diverged = view.scores.some((column) => column.divergedTo(row));
  return [row.unranked, diverged && "diverged"].filter(Boolean);
}

export function tableColumns(view, metrics) {
  const plain = (key, name, of, text = (row) => number(of(row))) => ({ key, name, of, text });
  const seeded = view.ordered.some((row) => row.runs > 1);
  const scores = view.scores.flatMap((column) => {
    // The objective in view sorts by the ranking, which puts fresh seeds before a search's lucky ones.
    const sign = column.maximize ? -1 : 1;
    const order = column === view.score ? (row) => (row.place === null ? null : sign * row.place) : column.of;
    const text = (row) => number(column.own(row) ?? column.divergedTo(row), 5);
    const own = { ...plain(`own:${column.name}`, column.name, column.own, text), over: "this seed's" };
    return seeded ? [{ ...column, order, over: "mean" }, own] : [{ ...column, order }];
  });
  const time = (row) => (row.seconds > 0 ? duration(row.seconds) : "");
  return [
    { ...plain("number", "Trial", (row) => row.number), left: true },
    { ...plain("state", "State", (row) => row.state), left: true },
    ...scores,
    ...(seeded ? [plain("runs", "Seeds", (row) => (row.rank ? (row.runs ?? 1) : null))] : []),
    plain("step", "Step", (row) => row.step),
    ...view.parameters,
    ...metrics.filter((column) => column.shown),
    plain("seconds", "Time", (row) => row.seconds, time),
    { ...plain("reason", "Why", (row) => row.reason || null), left: true },
  ];
}
