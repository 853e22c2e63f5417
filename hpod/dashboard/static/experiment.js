// One experiment: where it stands, and its search.

import { option, trialLink } from "./address.js";
import { get } from "./api.js";
import { Chart } from "./chart.js";
import { experimentButtons } from "./controls.js";
import { Curves } from "./curves.js";
import { fill, h } from "./dom.js";
import { frontFigure, parameterFigure, progressFigure } from "./figures.js";
import { count, duration, number, percent, whole } from "./format.js";
import { Parallel } from "./parallel.js";
import {
  card,
  endedOfBudget,
  experimentHeading,
  key,
  menu,
  meter,
  progressBar,
  savedTile,
  STATES,
  tile,
} from "./parts.js";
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
    this.progressChart = new Chart("Best score so far", this.open);
    this.frontChart = new Chart("Pareto front", this.open);
    this.parameterCharts = new Map();
    this.curves = new Curves(name, this.search);
    this.parallel = new Parallel();
    this.table = new Table(name, this.search);
    const cards = (this.cards = {
      front: card("front", "Pareto front", this.frontChart.root),
      progress: card("progress", "Best score so far", this.progressChart.root),
      parallel: card("parallel", "Parallel coordinates", this.parallel.root),
      importance: card("importance", "Importance", this.shares),
      parameters: card("parameters", "Score against each parameter", this.panels),
    });
    this.root = h(
      "div.view",
      null,
      this.heading,
      this.tiles,
      h("div.halves", null, cards.front.root, cards.progress.root, this.curves.card.root),
      h("div.wide-narrow", null, cards.parallel.root, cards.importance.root),
      this.table.card.root,
      cards.parameters.root,
    );
  }

  async load() {
    this.search.absorb(await get("experiment", { name: this.name, mark: this.search.mark }));
  }

  draw() {
    const { search, cards } = this;
    fill(this.heading, experimentHeading(search.summary, "Search", experimentButtons(search)));
    this.drawTiles();
    this.curves.draw();
    this.drawProgress();
    this.drawFront();
    this.drawImportance();
    this.drawParameters();
    this.table.draw();
    this.parallel.draw(search.view);
    fill(
      cards.parallel.note,
      h("span.key", null, "better", h("i.ramp"), "worse"),
      h(
        "span.end",
        null,
        "Drag along an axis to filter, and click it to clear. Keys: ↑ ↓ move, with Shift resize.",
      ),
    );
  }

  drawTiles() {
    const { summary, compute, front } = this.search;
    const { best, objectives, seconds_left, trials, ended } = summary;
    const goal = `${objectives[0].maximize ? "highest" : "lowest"} ${objectives[0].name}`;
    const leader =
      best && best.score !== null
        ? tile(
            "Best score",
            number(best.score, 6),
            h("a", { href: trialLink(this.name, best.number) }, `Trial ${best.number}`),
            `, ${goal}`,
          )
        : tile("Best score", "–", `The ${goal}`);
    const busy = `${whole(trials.running)} running on ${count(summary.workers, "worker")}`;
    fill(
      this.tiles,
      objectives.length > 1
        ? tile("Pareto front", count(front.length, "trial"), objectives.map((each) => each.name).join(", "))
        : leader,
      tile("Trials ended", endedOfBudget(summary), progressBar(summary)),
      ended
        ? tile("Took", duration(summary.seconds), "while trials ran")
        : tile(
            "Time left",
            seconds_left === null || !summary.workers ? "–" : `~${duration(seconds_left)}`,
            busy,
          ),
      tile("Compute", duration(compute.seconds), `${count(compute.steps, "step")} on all workers`),
      savedTile(compute),
    );
  }

  drawProgress() {
    const { view, summary } = this.search;
    const { tools, note } = this.cards.progress;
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
      note,
      STATES.filter((state) => summary.trials[state]).map((state) =>
        key(state, `${whole(summary.trials[state])} ${state}`),
      ),
      view.matching.length > 500 &&
        h("span.end", { title: "Filter to see every trial in a range." }, "The best and a sample"),
    );
  }

  drawFront() {
    const { view, front } = this.search;
    const { root, tools, note } = this.cards.front;
    root.hidden = view.scores.length < 2;
    if (root.hidden) return;
    const others = view.scores.filter((each) => each !== view.score);
    const up = view.scores.indexOf(others.find(({ name }) => name === option("versus")) ?? others[0]);
    fill(
      tools,
      others.length > 1 &&
        menu(
          "Vertical axis",
          "versus",
          others.map(({ name }) => [name, name]),
        ),
    );
    this.frontChart.show(() => frontFigure(view, new Set(front), view.index, up), `${view.index} ${up}`);
    fill(note, key("series-1", "no other trial is better in every objective"));
  }

  drawImportance() {
    const { trials, needed, shares } = this.search.importances[this.search.view.index];
    const most = Math.max(0.2, shares[0]?.[1] ?? 0);
    const none =
      trials < needed
        ? `It takes ${needed} ended trials with a score. So far: ${trials}.`
        : "There are no parameters.";
    fill(
      this.shares,
      shares.length
        ? shares.map(([name, share]) =>
            h(
              "div.share",
              { "data-key": name },
              h("span", { title: name }, name),
              h("span.muted", null, percent(share)),
              meter(share / most, name),
            ),
          )
        : h("p.message", null, none),
    );
    fill(
      this.cards.importance.note,
      shares.length > 0 && "The share of the ranking that each explains alone.",
    );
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
