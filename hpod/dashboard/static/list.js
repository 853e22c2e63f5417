// All experiments.

import { experimentLink, trialLink } from "./address.js";
import { get } from "./api.js";
import { prepareCharts } from "./plotly.js";
import { fill, h } from "./dom.js";
import { moment, number, sentence } from "./format.js";
import { empty, endedOfBudget, progressBar, prose, stateBadge, table, timeLeft } from "./parts.js";

const COLUMNS = [
  "Experiment",
  "State",
  "Trials ended",
  "Running#",
  "Failed#",
  "Time left#",
  "Best score#",
  "Objective",
  "Submitted",
];

function row(summary) {
  const { name, state, reason, waiting, best, trials } = summary;
  const why = waiting ? `Waiting: ${waiting}` : state === "failed" && reason;
  const goals = summary.objectives.map((each) => `${each.maximize ? "↑" : "↓"} ${each.name}`).join("  ");
  return h(
    "tr",
    { "data-key": summary.id },
    h(
      "td.lead",
      null,
      h("a", { href: experimentLink(name) }, name),
      why && h("div.muted", { title: why }, prose(sentence(why))),
    ),
    h("td", null, stateBadge(summary)),
    h("td", null, h("div.progress", null, progressBar(summary), endedOfBudget(summary))),
    h("td.number", null, trials.running || "–"),
    h(
      "td.number",
      null,
      trials.failed ? h("a.bad", { href: `${experimentLink(name)}?state=failed` }, trials.failed) : "–",
    ),
    h("td.number", null, timeLeft(summary)),
    h(
      "td.number",
      null,
      best && best.score !== null
        ? h("a", { href: trialLink(name, best.number) }, number(best.score, 5))
        : "–",
    ),
    h("td", { title: goals }, goals),
    h("td.muted", null, moment(summary.created)),
  );
}

export class ListView {
  title = "Experiments";
  root = h("div.view");

  async load() {
    this.experiments = (await get("experiments")).experiments;
  }

  draw() {
    if (this.experiments.length) prepareCharts();
    const advice =
      "`hpod init` writes an example, and `hpod run experiment.yaml` starts it. It will appear here.";
    fill(
      this.root,
      this.experiments.length
        ? [
            h("div.heading", null, h("h1", null, this.title)),
            h("section.card.roomy", null, table(COLUMNS, this.experiments.map(row))),
          ]
        : empty("No experiments yet", advice),
    );
  }
}
