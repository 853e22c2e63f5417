// An experiment's trials as the page holds them: their columns, their ranking, and the address's filters.

import { option, optionsUnder } from "./address.js";

const compareRanks = (a, b) => a.rank[0] - b.rank[0] || a.rank[1] - b.rank[1] || a.rank[2] - b.rank[2];
const isNumber = (value) => typeof value === "number";

export function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (isNumber(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return [low, high];
}

/** The address's `scale`, or else logarithmic for positive values that span more than a factor of 10. */
export function wantsLog(values) {
  const [low, high] = extent(values);
  return option("scale") === "log"
    ? low > 0 && high > 0
    : option("scale") !== "linear" && low > 0 && high / low > 10;
}

/** At most `most` of `rows`: the first fifth as they come, and an even sample of the rest. */
export function sample(rows, most) {
  if (rows.length <= most) return rows;
  const head = Math.floor(most / 5);
  // By a hash of the number, so that the sample stays put while trials are added.
  const share = (most - head) / (rows.length - head);
  return rows.filter((row, index) => index < head || (row.number * 0.6180339887) % 1 < share).slice(0, most);
}

export const selection = () => new Set((option("selected") ?? "").split(",").filter(Boolean).map(Number));

/** A brush is `low,high`: two values, or on an axis of choices two positions. */
export function brushes() {
  const parsed = optionsUnder("brush.").map(([key, text]) => [key, text.split(",").map(Number)]);
  return new Map(parsed.filter(([, ends]) => ends.length === 2 && ends.every(Number.isFinite)));
}

export class Search {
  rows = new Map();
  mark = "";

  /** Takes the server's answer, which holds only the rows that changed. */
  absorb({ rows, whole, ...data }) {
    const changed = data.mark !== this.mark;
    Object.assign(this, data);
    if (whole) this.rows.clear();
    for (const row of rows) {
      row.seconds = row.spans.reduce((sum, [from, to]) => sum + to - from, 0);
      this.rows.set(row.number, row);
    }
    if (changed) this.derived = null;
  }

  /** What the charts and the table show, under the address's options. */
  get view() {
    const basis = JSON.stringify([option("objective"), option("scale")]);
    if (this.derived?.basis !== basis) this.derived = { basis, ...this.arrange() };
    const filters = JSON.stringify([[...brushes()], option("state"), option("find"), option("selected")]);
    if (this.derived.filters !== filters) Object.assign(this.derived, { filters, matching: this.filter() });
    return this.derived;
  }

  arrange() {
    const { objectives } = this.summary;
    const index = Math.max(
      0,
      objectives.findIndex((each) => each.name === option("objective")),
    );
    const all = [...this.rows.values()];
    const sign = objectives[index].maximize ? -1 : 1;
    const byScore = (a, b) => sign * (a.scores[index] - b.scores[index]);
    const compare = index ? byScore : compareRanks;
    const ranked = all.filter((row) => row.rank).sort((a, b) => compare(a, b) || a.number - b.number);
    const unranked = all.filter((row) => !row.rank).sort((a, b) => a.number - b.number);
    ranked.forEach((row, place) => (row.place = place));
    unranked.forEach((row) => (row.place = null));
    const scores = objectives.map(({ name, maximize }, each) => {
      const of = (row) => row.scores[each];
      const values = all.map(of);
      return { key: `score:${name}`, name, maximize, of, extent: extent(values), log: wantsLog(values) };
    });
    const parameters = this.parameters.map((each, place) => parameterColumn(each, place, all));
    return { index, score: scores[index], scores, parameters, ranked, ordered: [...ranked, ...unranked] };
  }

  filter() {
    const { ordered, parameters, scores } = this.derived;
    const [state, words, ranges] = [option("state"), option("find")?.toLowerCase(), brushes()];
    const tests = [...parameters, ...scores]
      .filter(({ key }) => ranges.has(key))
      .map((column) => {
        const [low, high] = ranges.get(column.key);
        return (row) => {
          const value = position(column, row);
          return value !== null && value >= low && value <= high;
        };
      });
    const among = { selected: selection, front: () => new Set(this.front) };
    const numbers = Object.hasOwn(among, state) && among[state]();
    if (state) tests.push((row) => (numbers ? numbers.has(row.number) : row.state === state));
    if (words)
      tests.push((row) =>
        `${row.number} ${row.params.join(" ")} ${row.reason}`.toLowerCase().includes(words),
      );
    return tests.length ? ordered.filter((row) => tests.every((test) => test(row))) : ordered;
  }
}

// An update of the space may leave trials with values that its prior no longer has.
function parameterColumn({ name, log, choices }, place, rows) {
  const of = (row) => row.params[place] ?? null;
  const values = rows.map(of).filter((value) => value !== null);
  const column = { key: `param:${name}`, name, of, optional: values.length < rows.length };
  if (!choices && values.every(isNumber)) {
    const ends = extent(values);
    return { ...column, extent: ends, log: log && ends[0] > 0, whole: values.every(Number.isInteger) };
  }
  const listed = [...new Set([...(choices ?? []), ...values])];
  if (listed.every(isNumber)) listed.sort((a, b) => a - b);
  const places = new Map(listed.map((value, index) => [value, index]));
  return { ...column, choices: listed, places, extent: [-0.5, listed.length - 0.5] };
}

/** Where a row lies along a column's axis, or null. */
export function position(column, row) {
  const value = column.of(row);
  return column.places && value !== null ? column.places.get(value) : value;
}
