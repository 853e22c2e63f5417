// An experiment's trials as the page holds them: their columns, their ranking, and the address's filters.

import { option, optionsUnder } from "./address.js";
import { addLabels, metricColumns, parameterColumn, scoreColumn, tableColumns } from "./columns.js";
import { find } from "./find.js";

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

/** At most `most` of `rows`: the first fifth as they come, the baseline, and an even sample of the rest. */
export function sample(rows, most) {
  if (rows.length <= most) return rows;
  const head = Math.floor(most / 5);
  // By a hash of the number, so that the sample stays put while trials are added.
  const share = (most - head) / (rows.length - head);
  const drawn = rows.filter((row, index) => index < head || (row.number * 0.6180339887) % 1 < share);
  return [...new Set([...drawn.slice(0, most), ...rows.filter((row) => row.baseline)])];
}

export const selection = () => new Set((option("selected") ?? "").split(",").filter(Boolean).map(Number));

/** The name of a selected trial's colour. */
export const seriesOf = (row) => `series-${[...selection()].indexOf(row.number) % 6}`;

/** A brush is `low,high`: two values, or on an axis of choices two positions. An empty end is open. */
export function brushes() {
  const ends = (text) =>
    text.split(",").map((end, side) => (end ? Number(end) : side ? Infinity : -Infinity));
  const parsed = optionsUnder("brush.").map(([key, text]) => [key, ends(text)]);
  return new Map(parsed.filter(([, ends]) => ends.length === 2 && !ends.some(Number.isNaN)));
}

export class Search {
  rows = new Map();
  mark = "";

  get metricColumns() {
    return this.metrics ? metricColumns(this.metrics, this.summary.objectives.length) : [];
  }

  /** What to ask the server. Rows carry only some metrics, so a new column needs them all again. */
  get query() {
    const metrics = this.metricColumns.filter((column) => column.shown).map((column) => column.place);
    return { metrics, mark: metrics.every((place) => this.carried.includes(place)) ? this.mark : "" };
  }

  /** Takes the server's answer, which holds only the rows that changed. */
  absorb({ rows, whole, ...data }) {
    const changed = whole || data.mark !== this.mark;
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
    const basis = JSON.stringify([option("objective"), option("scale"), optionsUnder("column.")]);
    if (this.derived?.basis !== basis) this.derived = { basis, ...this.arrange() };
    const filters = JSON.stringify([optionsUnder("brush."), ...["state", "find", "selected"].map(option)]);
    if (this.derived.filters !== filters) {
      const selected = [...selection()].map((number) => this.rows.get(number)).filter(Boolean);
      Object.assign(this.derived, { filters, selected, matching: this.filter() });
    }
    return this.derived;
  }

  arrange() {
    const { objectives } = this.summary;
    const index = Math.max(
      0,
      objectives.findIndex((each) => each.name === option("objective")),
    );
    const all = [...this.rows.values()];
    const scores = objectives.map((each, place) => scoreColumn(each, place, all));
    const parameters = this.parameters.map((each, place) => parameterColumn(each, place, all));
    addLabels(scores);
    addLabels(parameters);
    const score = scores[index];
    const byScore = (a, b) => (score.maximize ? -1 : 1) * (score.of(a) - score.of(b));
    const compare = index ? byScore : compareRanks;
    const ranked = all.filter((row) => row.rank).sort((a, b) => compare(a, b) || a.number - b.number);
    const unranked = all.filter((row) => !row.rank).sort((a, b) => a.number - b.number);
    ranked.forEach((row, place) => (row.place = place));
    unranked.forEach((row) => (row.place = null));
    const single = objectives.length === 1;
    const view = {
      index,
      score,
      scores,
      parameters,
      ranked,
      ordered: [...ranked, ...unranked],
      firstRuns: new Map(all.toSorted((a, b) => b.number - a.number).map((row) => [row.point, row.number])),
      front: new Set(this.front),
      // The one source of every "best" on the page. With several objectives there is none.
      best: single ? ranked[0] : undefined,
      leaderName: `best${single ? "" : ` in ${score.label}`}, trial ${ranked[0]?.number}`,
    };
    return { ...view, columns: tableColumns(view, this.metricColumns) };
  }

  filter() {
    const { ordered, parameters, scores, front } = this.derived;
    const [state, ranges] = [option("state"), brushes()];
    const tests = [...parameters, ...scores]
      .filter(({ key }) => ranges.has(key))
      .map((column) => {
        const [low, high] = ranges.get(column.key);
        return (row) => {
          const value = position(column, row);
          return value !== null && value >= low && value <= high;
        };
      });
    const numbers = state === "selected" ? selection() : state === "front" && front;
    if (state) tests.push((row) => (numbers ? numbers.has(row.number) : row.state === state));
    const kept = tests.length ? ordered.filter((row) => tests.every((test) => test(row))) : ordered;
    return option("find")?.trim() ? find(kept, option("find"), this.derived) : kept;
  }
}

/** Where a row lies along a column's axis, or null. */
export function position(column, row) {
  const value = column.of(row);
  return column.places?.get(value) ?? value;
}
