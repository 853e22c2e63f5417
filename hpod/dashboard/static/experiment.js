// One experiment: where it stands, and its search.

import { option, trialLink } from "./address.js";
import { get, report } from "./api.js";
import { Chart } from "./chart.js";
import { Comparison } from "./compare.js";
import { experimentButtons } from "./controls.js";
import { Curves } from "./curves.js";
import { fill, h } from "./dom.js";
import { frontFigure, importanceFigure, parameterFigure, progressFigure } from "./figures.js";
import { count, duration, number, percent, whole } from "./format.js";
import { MOST_POINTS } from "./marks.js";
import { Parallel } from "./parallel.js";
import {
  breakable,
  card,
  endedOfBudget,
  experimentHeading,
  menu,
  meter,
  progressBar,
  prose,
  savedTile,
  tile,
  timeLeft,
} from "./parts.js";
import { saveButtons } from "./saving.js";
import { Search } from "./search.js";
import { Table } from "./table.js";

const SCALES = [
  ["auto", "Auto scale"],
  ["linear", "Linear"],
  ["log", "Log"],
];

export class ExperimentView {
  constructor(name) {
    this.title = this.name = name;
    this.search = new Search();
    this.open = (trial) => (location.hash = trialLink(name, trial));
    [this.heading, this.tiles, this.shares, this.panels] = [
      h("div"),
      h("div.tiles"),
      h("div.shares"),
      h("div.panels"),
    ];
    this.findings = h("ul");
    this.progressChart = new Chart("Best score so far", this.open);
    this.frontChart = new Chart("Pareto front", this.open);
    this.parameterCharts = new Map();
    this.curves = new Curves(name, this.search);
    this.parallel = new Parallel();
    this.table = new Table(name, this.search);
    this.comparison = new Comparison(name, this.search);
    this.saveImportance = saveButtons("Importance", () =>
      importanceFigure(this.importance, this.search.view.score.name),
    );
    [this.sampled, this.unplaced] = [h("span.end"), h("span.end")];
    const cards = (this.cards = {
      explanation: card("explanation", "What the search shows", this.findings),
      front: card("front", "Pareto front", this.frontChart.root),
      progress: card("progress", "Best score so far", this.progressChart.root),
      parallel: card("parallel", "Parallel coordinates", this.parallel.root),
      importance: card("importance", "Importance", this.shares),
      parameters: card("parameters", "Score against each parameter", this.panels),
    });
    cards.progress.note.append(this.progressChart.legend, this.sampled);
    cards.front.note.append(this.frontChart.legend, this.unplaced);
    cards.importance.tools.append(this.saveImportance);
    cards.parallel.tools.append(this.parallel.save);
    cards.parallel.note.append(
      h("span.key", null, "better", h("i.ramp"), "worse"),
      this.parallel.legend,
      h(
        "span.end.for-mouse",
        null,
        "Drag along an axis to filter, and click it to clear. Keys: ↑ ↓, with Shift resize.",
      ),
      h("span.end.for-touch", null, "Tap an axis, then drag along it to filter."),
    );
    this.root = h(
      "div.view",
      null,
      this.heading,
      cards.explanation.root,
      this.tiles,
      h("div.halves", null, cards.front.root, cards.progress.root, this.curves.card.root),
      h("div.wide-narrow", null, cards.parallel.root, cards.importance.root),
      this.table.card.root,
      this.comparison.card.root,
      cards.parameters.root,
    );
  }

  async load() {
    const { search } = this;
    const update = async () => search.absorb(await get("experiment", { name: this.name, ...search.query }));
    await update();
    // The first answer tells which metrics there are, and so which the address asks for.
    if (!search.query.mark && !report) await update();
    this.id = search.summary.id;
  }

  draw() {
    const { search } = this;
    fill(this.heading, experimentHeading(search.summary, "Search", experimentButtons(search)));
    this.drawExplanation();
    this.drawTiles();
    this.curves.draw();
    this.drawProgress();
    this.drawFront();
    this.drawImportance();
    this.drawParameters();
    this.table.draw();
    this.comparison.draw();
    this.parallel.draw(search.view);
  }

  drawExplanation() {
    const { explanation, summary } = this.search;
    const lines = explanation?.lines ?? ["Working it out…"];
    fill(
      this.findings,
      lines.map((line) => h("li", null, prose(line))),
    );
    const basis =
      !summary.ended && explanation?.trials > 0 && count(explanation.trials, "ended configuration");
    fill(this.cards.explanation.tools, basis && h("span.muted", null, `So far, from ${basis}`));
  }

  bestTile() {
    const { best, score } = this.search.view;
    const goal = `${score.maximize ? "highest" : "lowest"} ${score.name}`;
    if (!best) return tile("Best score", "–", `The ${goal}`);
    const link = h("a", { href: trialLink(this.name, best.number) }, `Trial ${best.number}`);
    const value = number(score.of(best), 6);
    if (best.runs > 1) {
      return tile(`Best mean of ${best.runs} seeds`, value, link, `, itself ${number(score.own(best), 6)}`);
    }
    return tile("Best score", value, link, best.baseline ? ", the baseline" : `, ${goal}`);
  }

  drawTiles() {
    const { summary, compute, front } = this.search;
    const { objectives, trials, ended } = summary;
    const settings = new Set(front.map((number) => this.search.rows.get(number).point));
    const busy = `${whole(trials.running)} running on ${count(summary.workers, "worker")}`;
    fill(
      this.tiles,
      objectives.length > 1
        ? tile(
            "Pareto front",
            count(settings.size, settings.size < front.length ? "setting" : "trial"),
            objectives.map((each) => each.name).join(", "),
          )
        : this.bestTile(),
      tile("Trials ended", endedOfBudget(summary), progressBar(summary)),
      ended
        ? tile("Took", duration(summary.seconds), "while trials ran")
        : tile("Time left", timeLeft(summary), busy),
      tile("Compute", duration(compute.seconds), `${count(compute.steps, "step")} on all workers`),
      savedTile(compute),
    );
  }

  drawProgress() {
    const { view } = this.search;
    const { tools } = this.cards.progress;
    const byNumber = option("x") === "trial";
    fill(
      tools,
      view.scores.length > 1 &&
        menu(
          "Objective",
          "objective",
          view.scores.map(({ name }) => [name, name]),
        ),
      menu("Horizontal axis", "x", [
        ["compute", "By compute"],
        ["trial", "By trial"],
      ]),
      menu("Scale of scores", "scale", SCALES),
    );
    this.progressChart.show(() => progressFigure(view, byNumber), `${byNumber} ${view.score.key}`);
    fill(
      this.sampled,
      view.best?.confirming && "Fresh seeds outrank the search's scores. ",
      view.matching.length > MOST_POINTS && "The best and a sample; filter to see more.",
    );
  }

  drawFront() {
    const { view } = this.search;
    const { root, tools } = this.cards.front;
    root.hidden = view.scores.length < 2;
    if (root.hidden) return;
    const others = view.scores.filter((each) => each !== view.score);
    const up = others.find(({ name }) => name === option("versus")) ?? others[0];
    fill(
      tools,
      others.length > 1 &&
        menu(
          "Vertical axis",
          "versus",
          others.map(({ name }) => [name, name]),
        ),
    );
    this.frontChart.show(() => frontFigure(view, view.score, up), `${view.score.key} ${up.key}`);
    const unplaced = view.matching.filter(view.score.lacks).length;
    fill(this.unplaced, unplaced > 0 && `Not drawn: ${count(unplaced, "trial")} without ${view.score.label}`);
  }

  drawImportance() {
    const { explanation, view } = this.search;
    const shares = explanation?.importances[view.index] ?? [];
    this.importance = shares;
    this.saveImportance.hidden = !shares.length;
    const most = Math.max(0.2, shares[0]?.[1] ?? 0);
    const none = explanation ? "The trials do not show which parameters matter." : "Working it out…";
    fill(
      this.shares,
      shares.length
        ? shares.map(([name, share]) =>
            h(
              "div.share",
              { "data-key": name },
              h("span", null, breakable(name)),
              h("span.muted", null, percent(share)),
              meter(share / most, name),
            ),
          )
        : h("p.message", null, none),
    );
    fill(this.cards.importance.note, shares.length > 0 && "Each one's share, alone and with others.");
  }

  drawParameters() {
    const { view } = this.search;
    this.cards.parameters.root.hidden = !view.parameters.length;
    for (const [name, chart] of this.parameterCharts) {
      if (view.parameters.some((each) => each.name === name)) continue;
      chart.close();
      chart.root.remove();
      this.parameterCharts.delete(name);
    }
    for (const column of view.parameters) {
      if (!this.parameterCharts.has(column.name)) {
        this.parameterCharts.set(column.name, new Chart(`Score against ${column.name}`, this.open));
        this.panels.append(this.parameterCharts.get(column.name).root);
      }
      this.parameterCharts.get(column.name).show(() => parameterFigure(view, column), view.score.key);
    }
  }
}
