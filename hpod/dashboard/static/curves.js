// The experiment's learning curves: those of the selected, the best and the running trials, and a sample.

import { option, trialLink } from "./address.js";
import { get, hasDetails } from "./api.js";
import { Chart } from "./chart.js";
import { fill, h } from "./dom.js";
import { curvesFigure } from "./figures.js";
import { count } from "./format.js";
import { card, key, menu } from "./parts.js";
import { sample, selection } from "./search.js";
import { colors } from "./theme.js";

const [MOST_SELECTED, MOST_RUNNING, MOST_OTHERS] = [24, 16, 40];

export class Curves {
  constructor(name, search) {
    Object.assign(this, { name, search, held: null });
    this.chart = new Chart("Learning curves", (number) => (location.hash = trialLink(name, number)));
    this.card = card("curves", "Learning curves", this.chart.root);
  }

  get metric() {
    return this.search.metrics.find((each) => each === option("metric")) ?? this.search.view.score.name;
  }

  wanted() {
    const usable = (row) => row?.spans.length && hasDetails(row.number);
    const rows = this.search.view.matching.filter(usable);
    const selected = [...selection()].map((number) => this.search.rows.get(number)).filter(usable);
    const running = rows.filter((row) => row.state === "running").slice(0, MOST_RUNNING);
    const all = [...selected.slice(0, MOST_SELECTED), ...running, ...sample(rows, MOST_OTHERS)];
    return [...new Set(all.map((row) => row.number))];
  }

  // One request at a time. The page's own request reports a failure, and the next draw tries again.
  async fetch() {
    const query = { name: this.name, metric: this.metric, trials: this.wanted() };
    const basis = JSON.stringify([query, this.search.mark]);
    if (this.busy || basis === this.held?.basis) return;
    this.busy = true;
    const answer = query.trials.length ? await get("curves", query).catch(() => null) : { lines: [] };
    this.busy = false;
    if (!answer) return;
    this.held = { basis, metric: query.metric, lines: answer.lines };
    if (this.card.root.isConnected) this.draw();
  }

  draw() {
    this.fetch();
    const { metrics, rungs, view, rows } = this.search;
    const choices = [view.score.name, ...metrics.filter((each) => each !== view.score.name)];
    fill(
      this.card.tools,
      choices.length > 1 &&
        menu(
          "Metric",
          "metric",
          choices.map((each) => [each, each]),
        ),
      menu("Scale of steps", "steps", [
        ["linear", "Linear steps"],
        ["log", "Log steps"],
      ]),
    );
    if (!this.held) return;
    const selected = [...selection()].slice(0, MOST_SELECTED);
    const best = view.ranked[0]?.number;
    const series = (number) => `series-${selected.indexOf(number) % 6}`;
    const styled = this.held.lines
      .filter(({ number }) => rows.has(number))
      .map((line) => {
        const { number, state } = rows.get(line.number);
        const [layer, color, width] = selected.includes(number)
          ? [4, series(number), 2.5]
          : number === best
            ? [3, "text", 2.5]
            : state === "running"
              ? [2, state, 1.5]
              : [+(state === "completed"), selected.length ? "dim" : state, 1];
        return { ...line, name: `Trial ${number}, ${state}`, layer, color: colors()[color], width };
      });
    styled.sort((a, b) => a.layer - b.layer);
    const { metric } = this.held;
    const none =
      view.matching.length || !rows.size ? "No trial has started yet." : "No trial matches the filters.";
    const figure = () =>
      styled.length ? curvesFigure(styled, metric, rungs, option("steps") === "log") : none;
    this.chart.show(figure, metric);
    const drawn = styled.length > 0;
    fill(
      this.card.note,
      drawn && best !== undefined && !selected.includes(best) && key("text", `best, trial ${best}`, "stroke"),
      selected.slice(0, 6).map((number) => key(series(number), `trial ${number}`, "stroke")),
      drawn && rungs.length > 0 && key("muted", "rung", "dashes"),
      drawn && h("span.end", null, `${styled.length} of ${count(view.matching.length, "trial")}`),
    );
  }
}
