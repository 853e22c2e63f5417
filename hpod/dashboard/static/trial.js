// One trial: why it is as it is, its configuration, curves, attempts and output.

import { experimentLink, trialLink } from "./address.js";
import { get, report } from "./api.js";
import { Chart } from "./chart.js";
import { trialButtons } from "./controls.js";
import { fill, h } from "./dom.js";
import { curvesFigure } from "./figures.js";
import { count, duration, localTime, number, sentence, size } from "./format.js";
import { abridge } from "./labels.js";
import { Log } from "./log.js";
import { badge, card, notice, prose, table, tags, tile } from "./parts.js";
import { saveArchive } from "./saving.js";
import { colors } from "./theme.js";

const COLUMNS = [
  "Attempt",
  "Outcome",
  "Worker",
  "Devices",
  "Started",
  "Time#",
  "From step#",
  "Memory#",
  "GPU memory#",
  "Why",
];

export class TrialView {
  constructor(name, trial) {
    Object.assign(this, { name, number: trial, title: `Trial ${trial} · ${name}`, charts: new Map() });
    [this.heading, this.tiles, this.panels, this.attempts] = [
      h("div"),
      h("div.tiles"),
      h("div.panels.large"),
      h("div"),
    ];
    [this.config, this.facts] = [h("pre", { tabindex: 0 }), h("div")];
    this.more = h("span.end");
    this.log = new Log(name, trial);
    this.curves = card("curves", "Curves", this.panels);
    const config = card("config", "Configuration", this.config, this.facts);
    config.tools.append(
      h(
        "button",
        { type: "button", "aria-live": "polite", onclick: (event) => this.copy(event.target) },
        "Copy",
      ),
    );
    this.root = h(
      "div.view",
      null,
      this.heading,
      this.tiles,
      h("div.wide-narrow.for-text", null, this.curves.root, config.root),
      card("attempts", "Attempts", this.attempts).root,
      this.log.card.root,
    );
  }

  async load() {
    this.data = await get("trial", { name: this.name, trial: this.number });
    this.id = this.data.summary.id;
    await this.log.load();
  }

  async download(part) {
    if (this.fetching) return;
    this.fetching = part;
    this.drawHeading();
    await saveArchive({ name: this.name, trial: this.number, part });
    this.fetching = null;
    this.drawHeading();
  }

  async copy(button) {
    try {
      await navigator.clipboard.writeText(this.data.config);
      button.textContent = "Copied";
    } catch {
      // There is no clipboard object on a page that is served to another machine without TLS.
      getSelection().selectAllChildren(this.config);
      button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl-C";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  }

  draw() {
    this.drawHeading();
    this.drawTiles();
    this.drawCurves();
    this.drawConfig();
    this.drawAttempts();
    this.log.draw();
  }

  drawHeading() {
    const { trial, summary, reasons, checkpoint_bytes, files_bytes } = this.data;
    const roles = [
      summary.best?.number === this.number && "best",
      trial.baseline && "baseline",
      trial.confirming && "confirming",
    ];
    const download = (part, bytes) => {
      const text = this.fetching === part ? "Fetching…" : `Download ${part} (${size(bytes)})`;
      const onclick = () => this.download(part);
      const attributes = {
        type: "button",
        "data-key": part,
        "aria-disabled": this.fetching && "true",
        onclick,
      };
      return bytes && !report ? h("button", attributes, text) : null;
    };
    fill(
      this.heading,
      h(
        "div.heading",
        null,
        h(
          "h1",
          null,
          h("a", { href: experimentLink(this.name) }, this.name),
          h("span.muted", null, " / "),
          `Trial ${this.number}`,
        ),
        badge(trial.state),
        tags(roles.filter(Boolean)),
        h(
          "div.actions",
          null,
          download("checkpoint", checkpoint_bytes),
          download("files", files_bytes),
          trialButtons(this.data),
        ),
      ),
      reasons.length > 0 &&
        notice(
          trial.state,
          reasons.map((each) => h("p", null, prose(sentence(each)))),
        ),
    );
  }

  drawTiles() {
    const { trial, summary, now } = this.data;
    const { scores, score_step, spread, attempts, checkpoint_step } = trial;
    const seconds = attempts.reduce((sum, each) => sum + Math.max(0, (each.ended ?? now) - each.started), 0);
    const score = ({ name }) =>
      Object.hasOwn(scores, name)
        ? tile(
            name,
            number(scores[name], 6),
            `${spread?.runs > 1 ? "This seed's" : "The"} score, from step ${score_step}`,
          )
        : tile(name, "–", "No score");
    const deviation = spread?.deviation ? `Deviation ${number(spread.deviation, 3)}` : "";
    const kept = checkpoint_step !== null;
    fill(
      this.tiles,
      summary.objectives.map(score),
      spread &&
        tile(
          `Mean of ${count(spread.runs, "seed")}`,
          number(spread.means[summary.objectives[0].name], 6),
          deviation,
        ),
      tile("Step", trial.step, `Seed ${trial.seed}`),
      tile("Time", attempts.length ? duration(seconds) : "–", count(attempts.length, "attempt")),
      tile(
        "Checkpoint",
        kept ? `Step ${checkpoint_step}` : "–",
        kept ? "The state that scored" : "None is kept",
      ),
    );
  }

  drawCurves() {
    const { curves, curves_left_out, rungs, summary } = this.data;
    const titles = abridge(
      curves.map(({ metric }) => metric),
      30,
    );
    curves.forEach(({ metric, x, y }, index) => {
      if (!this.charts.has(metric)) {
        this.charts.set(metric, new Chart(`Curve of ${metric}`));
        this.panels.append(this.charts.get(metric).root);
        if (!index) this.curves.note.append(this.charts.get(metric).legend, this.more);
      }
      const maximize = summary.objectives.some((each) => each.name === metric && each.maximize);
      const line = () => ({ x, y, name: metric, color: colors().accent, width: 2 });
      this.charts.get(metric).show(() => curvesFigure([line()], titles[index], rungs, { maximize }));
    });
    const rest = `${count(curves_left_out, "more metric")} can be chosen in the experiment's learning curves`;
    fill(this.more, curves_left_out > 0 && !report && rest);
  }

  drawConfig() {
    const { config, last, trial } = this.data;
    const pairs = (title, entries) =>
      entries.length > 0 && [
        h("h3", null, title),
        h(
          "dl",
          null,
          entries.map(([name, value]) => [h("dt", null, name), h("dd", null, value)]),
        ),
      ];
    const change = ({ step, params, parent }) => [
      `From step ${step}`,
      [
        Object.entries(params)
          .map(
            ([name, value]) => `${name}=${typeof value === "number" ? number(value) : JSON.stringify(value)}`,
          )
          .join(" "),
        parent !== null && [
          ", with the weights of ",
          h("a", { href: trialLink(this.name, parent) }, `trial ${parent}`),
        ],
      ],
    ];
    fill(this.config, config);
    fill(
      this.facts,
      pairs("Schedule", trial.schedule.map(change)),
      pairs(
        "Last reported",
        last.map(([name, value]) => [name, number(value, 6)]),
      ),
    );
  }

  drawAttempts() {
    const { trial, now } = this.data;
    const bytes = (value) => h("td.number", null, value ? size(value) : "–");
    const row = (each, index) =>
      h(
        "tr",
        null,
        h("td", null, index + 1),
        h("td", null, badge(each.outcome)),
        h("td", { title: each.host }, each.worker),
        h("td", null, each.devices.join(", ") || "CPU"),
        h("td", null, localTime(each.started).slice(0, 19)),
        h("td.number", null, duration(Math.max(0, (each.ended ?? now) - each.started))),
        h("td.number", null, each.from_step),
        bytes(each.peak_memory_bytes),
        bytes(each.peak_gpu_bytes),
        h("td.why.wrap", null, each.reason),
      );
    const evidence = ({ traceback, stderr, outcome }, index) => {
      const text =
        traceback || (["crashed", "error", "timeout", "out_of_memory"].includes(outcome) && stderr);
      const title = `${traceback ? "Traceback" : "The end of stderr"} of attempt ${index + 1}`;
      const open = trial.state === "failed" && index === trial.attempts.length - 1 && !this.drawn;
      return (
        text &&
        h("details", { "data-key": index, open }, h("summary", null, title), h("pre", { tabindex: 0 }, text))
      );
    };
    fill(
      this.attempts,
      trial.attempts.length
        ? [table(COLUMNS, trial.attempts.map(row)), trial.attempts.map(evidence)]
        : h("p.muted", null, "No worker has started it."),
    );
    this.drawn = true;
  }
}
