// Small pieces that several views share.

import { experimentLink, option, setOptions } from "./address.js";
import { h } from "./dom.js";
import { count, duration, percent, sentence, whole } from "./format.js";

export const STATES = ["completed", "stopped", "failed", "cancelled", "running", "paused", "queued"];

/** hpod's messages put commands between backticks. */
export const prose = (text) =>
  text.split(/`([^`\n]+)`/).map((part, i) => (i % 2 ? h("code", null, part) : part));
/** A long name, which may then be broken after its dots and slashes. */
export const breakable = (name) =>
  name.split(/(?<=[./])/).flatMap((part, i) => (i ? [h("wbr"), part] : part));
export const badge = (state, text = state) =>
  h("span.badge", { "data-state": state }, text.replaceAll("_", " "));
/** An experiment's. One that is running and can do nothing is waiting. */
export const stateBadge = ({ state, waiting }) => badge(state === "running" && waiting ? "waiting" : state);
export const tags = (words, tone = "") =>
  words.map((word) => h(`span.tag${tone}`, { "data-tag": word }, word));
export const empty = (title, text, ...more) =>
  h("div.empty", null, h("h2", null, title), h("p", null, prose(text)), ...more);
export const notice = (tone, ...content) => h("div.notice", { "data-tone": tone }, ...content);
export const tile = (label, value, ...below) =>
  h(
    "div.tile",
    null,
    h("div.label", null, label),
    h("div.value", null, value),
    h("div.below", null, ...below),
  );
export const key = (color, text, shape = "dot") =>
  h("span.key", null, h("i", { class: shape, style: `color: var(--${color})` }), text);
export const legend = (keys = []) => keys.map(({ color, text, shape }) => key(color, text, shape));
export const timeLeft = ({ seconds_left }) => (seconds_left === null ? "–" : `~${duration(seconds_left)}`);

export function meter(share, label) {
  const range = { role: "meter", "aria-label": label, "aria-valuenow": Math.round(share * 100) };
  return h("div.bar", range, h("span", { style: `width: ${share * 100}%; background: var(--accent)` }));
}

export function progressBar({ trials, budget, share, ended, ended_trials }) {
  const all = Object.values(trials).reduce((sum, each) => sum + each, 0);
  // A budget of time or steps has no number of trials, so the bar is stretched to the share that is used.
  const total = Math.max(all, share && !ended ? ended_trials / share : (budget ?? 0), 1);
  const present = STATES.filter((state) => trials[state]);
  const text = present.map((state) => `${whole(trials[state])} ${state}`).join(", ") || "no trials";
  const part = (state) =>
    h("span", { style: `width: ${(trials[state] / total) * 100}%; background: var(--${state})` });
  return h("div.bar", { role: "img", "aria-label": text, title: text }, present.map(part));
}

export const endedOfBudget = ({ ended_trials, budget }) =>
  whole(ended_trials) + (budget === null ? "" : ` / ${whole(budget)}`);

export function savedTile({ stopped, steps, saved_steps, saved_seconds }) {
  const label = "Saved by early stopping";
  if (!saved_steps)
    return tile(label, "–", stopped ? `${count(stopped, "trial")} stopped` : "No trial was stopped");
  const time = saved_seconds === null ? "" : `, about ${duration(saved_seconds)}`;
  return tile(label, percent(saved_steps / (steps + saved_steps)), `${count(saved_steps, "step")}${time}`);
}

/** A menu whose choice is the address's option `name`. The first choice is the default. */
export function menu(label, name, choices, chosen = option(name)) {
  const onchange = ({ target }) =>
    setOptions({ [name]: target.selectedIndex ? target.value : null, page: null });
  const options = choices.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("select", { "aria-label": label, "data-key": name, onchange }, options);
}

/** A titled box. Its `tools` and `note` are filled in later. */
export function card(id, title, ...content) {
  const [heading, tools, note] = [h("h2", null, title), h("div.tools"), h("div.note")];
  const root = h("section.card", { id }, h("header", null, heading, tools), ...content, note);
  return { root, heading, tools, note };
}

export function table(columns, rows) {
  const head = columns.map((text) =>
    h("th", { scope: "col", class: text.endsWith("#") && "number" }, text.replace(/#$/, "")),
  );
  return h(
    "div.scroll",
    null,
    h("table", null, h("thead", null, h("tr", null, head)), h("tbody", null, rows)),
  );
}

export function experimentHeading(summary, tab, buttons) {
  const link = experimentLink(summary.name);
  const tabs = [
    ["Search", link],
    ["Fleet", `${link}/fleet`],
  ].map(([text, href]) => h("a", { href, "aria-current": text === tab && "page" }, text));
  const reason =
    summary.reason && summary.state === "completed" && h("span.muted.reason", null, summary.reason);
  return [
    h(
      "div.heading",
      null,
      h("h1", null, summary.name),
      stateBadge(summary),
      h("nav.tabs", { "aria-label": "Views of this experiment" }, tabs),
      reason,
      h("div.actions", null, buttons),
    ),
    experimentNotices(summary),
  ];
}

function experimentNotices({ state, reason, detail, waiting, warnings }) {
  const lead = (word, text) => [h("strong", null, `${word}: `), prose(sentence(text))];
  const traceback = detail && h("pre", { tabindex: 0 }, detail);
  return [
    state === "failed" && notice("failed", lead("Failed", reason), traceback),
    state === "cancelled" && notice("cancelled", lead("Cancelled", reason)),
    waiting && notice("paused", lead("Waiting", waiting), traceback),
    warnings.map((each) => notice("paused", lead("Warning", each))),
  ];
}
