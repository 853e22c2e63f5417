// The experiment's learning curves: those of the selected, best, baseline and running trials, and a sample.

import { option, trialLink } from "./address.js";
import { get, hasDetails } from "./api.js";
import { Chart } from "./chart.js";
import { fill, h } from "./dom.js";
import { curvesFigure } from "./figures.js";
import { count } from "./format.js";
import { abridge } from "./labels.js";
import { BASELINE } from "./marks.js";
import { card, menu } from "./parts.js";
import { sample, seriesOf } from "./search.js";
import { colors } from "./theme.js";

const [MOST_SELECTED, MOST_RUNNING, MOST_OTHERS] = [24, 16, 40];

export class Curves {
  constructor(name, search) {
    Object.assign(this, { name, search, held: null });
    this.chart = new Chart("Learning curves", (number) => (location.hash = trialLink(name, number)));
    this.card = card("curves", "Learning curves", this.chart.root);
    this.tally = h("span.end");
    this.card.note.append(this.chart.legend, this.tally);
  }

  get metric() {
    return this.search.metrics.find((each) => each === option("metric")) ?? this.search.view.score.name;
  }

  wanted() {
    const usable = (row) => row?.spans.length && hasDetails(row.number);
    const rows = this.search.view.matching.filter(usable);
    const selected = this.search.view.selected.filter(usable);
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
    const styled = this.held.lines
      .filter(({ number }) => rows.has(number))
      .map((line) => ({ ...line, ...lookOf(rows.get(line.number), view) }))
      .sort((a, b) => a.layer - b.layer);
    const { metric } = this.held;
    const title = abridge(metrics, 30)[metrics.indexOf(metric)];
    const maximize = view.scores.some((each) => each.name === metric && each.maximize);
    const none =
      view.matching.length || !rows.size ? "No trial has started yet." : "No trial matches the filters.";
    const figure = () =>
      styled.length
        ? curvesFigure(styled, title, rungs, { logSteps: option("steps") === "log", maximize })
        : none;
    this.chart.show(figure, metric);
    const drawn = styled.filter((line) => line.x.length).length;
    fill(this.tally, drawn > 0 && `${drawn} of ${count(view.matching.length, "trial")}`);
  }
}

function lookOf(row, view) {
  const name = `Trial ${row.number}, ${row.baseline ? "baseline, " : ""}${row.state}`;
  const dash = row.baseline ? "dot" : "solid";
  const plain = (layer, color, width) => ({ name, layer, color: colors()[color], width, dash });
  const named = (layer, color, text) => ({
    ...plain(layer, color, 2.5),
    keys: [{ color, text, shape: row.baseline ? "dotted" : "stroke" }],
  });
  const title =
    (row.baseline ? "baseline, " : "") + (row.place === 0 ? view.leaderName : `trial ${row.number}`);
  if (view.selected.includes(row)) return named(5, seriesOf(row), title);
  if (row.place === 0) return named(4, "text", title);
  if (row.baseline) return named(3, BASELINE.color, BASELINE.text);
  if (row.state === "running") return plain(2, row.state, 1.5);
  return plain(+(row.state === "completed"), view.selected.length ? "dim" : row.state, 1);
}
