// Chooses the view that the address names, and keeps it up to date.
//
// A view has `root`, `title`, `load()`, which fetches, and `draw()`, which shows what was fetched.
// One that shows a single experiment has its `id` too.

import { experimentLink, path } from "./address.js";
import { report, stalled, Trouble } from "./api.js";
import { chartsDrawn, closeCharts, drawAllCharts } from "./chart.js";
import { fill, h } from "./dom.js";
import { ExperimentView } from "./experiment.js";
import { FleetView } from "./fleet.js";
import { moment } from "./format.js";
import { ListView } from "./list.js";
import { memory, noteScroll, restoreScroll, shareMemory } from "./memory.js";
import { empty, prose } from "./parts.js";
import { PAPER_WIDTH, startTheme } from "./theme.js";
import { TrialView } from "./trial.js";

const PERIOD_MS = 1000;
const STALE_MS = 5000;
const HEADLINES = {
  away: "The broker does not answer.",
  refused: "The broker refused the dashboard's credentials.",
  offline: "The dashboard does not answer.",
  stalled: "No answer has come for a while.",
  locked: "This page's token has expired.",
  failed: "This page could not be updated.",
  missing: "Nothing here",
};
const [main, banner, pulse, sections] = ["main", "trouble", "pulse", "sections"].map((id) =>
  document.getElementById(id),
);
let current = null;

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

function viewFor(where) {
  const [, name, fleet, trial] =
    where.match(/^\/experiments\/([^/]+)(?:\/(fleet)|\/trials\/(\d{1,15}))?\/?$/) ?? [];
  if (trial) return new TrialView(decoded(name), Number(trial));
  if (name) return fleet ? new FleetView(decoded(name)) : new ExperimentView(decoded(name));
  if (where === "/") return report ? new ExperimentView(report.experiment.summary.name) : new ListView();
  if (where === "/fleet") return new FleetView(report?.experiment.summary.name);
  return {
    title: "Not found",
    load: () => Promise.reject(new Trouble("missing", "No page has this address.")),
  };
}

function navigate() {
  if (current?.path === path()) {
    shareMemory(current.memory);
    return redraw();
  }
  if (current?.shown) noteScroll(current.memory);
  visitAnew();
}

function visitAnew() {
  const first = !current;
  clearTimeout(current?.timer);
  closeCharts();
  current = { path: path(), view: viewFor(path()), memory: memory(), shown: false, busy: false };
  document.title = `${current.view.title} · hpod`;
  main.replaceChildren(h("p.loading", null, "Loading…"));
  const links = report
    ? [[experimentLink(report.experiment.summary.name), "Report", true]]
    : [
        ["#/", "Experiments", path() !== "/fleet"],
        ["#/fleet", "Fleet", path() === "/fleet"],
      ];
  fill(
    sections,
    links.map(([href, text, here]) => h("a", { href, "aria-current": here && "true" }, text)),
  );
  if (!first) {
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  }
  poll(current);
}

function redraw() {
  if (current?.shown) current.view.draw();
}

async function poll(visit) {
  if (visit.busy) return;
  clearTimeout(visit.timer);
  visit.busy = true;
  const began = performance.now();
  const overdue = !report && setTimeout(() => visit === current && showState(visit, stalled()), STALE_MS);
  let trouble = null;
  try {
    await visit.view.load();
  } catch (error) {
    trouble = error;
    if (!(error instanceof Trouble)) reportError(error);
  }
  clearTimeout(overdue);
  visit.busy = false;
  if (visit !== current) return;
  // The name has passed to another experiment, so nothing that the view holds is true of it.
  if (visit.view.id !== (visit.id ??= visit.view.id)) {
    visit.memory.zooms.clear();
    return visitAnew();
  }
  try {
    show(visit, trouble);
    await Promise.race([chartsDrawn(), new Promise((resolve) => setTimeout(resolve, STALE_MS))]);
  } finally {
    clearTimeout(visit.timer);
    // A slow broker or browser is left at rest for two thirds of the time.
    const pause = Math.min(5 * PERIOD_MS, Math.max(PERIOD_MS, 2 * (performance.now() - began)));
    if (!report && visit === current) visit.timer = setTimeout(() => document.hidden || poll(visit), pause);
  }
}

const headlineOf = (trouble) => HEADLINES[trouble.kind] ?? HEADLINES.failed;

function show(visit, trouble) {
  if (!trouble) {
    const first = !visit.shown;
    if (first) main.replaceChildren(visit.view.root);
    Object.assign(visit, { shown: true, updated: Date.now() / 1000 });
    visit.view.draw();
    if (first) restoreScroll(visit.memory);
  } else if (trouble.kind === "missing" || !visit.shown) {
    const back = trouble.kind === "missing" && h("a", { href: "#/" }, report ? "Back" : "All experiments");
    visit.shown = false;
    fill(main, h("div", { "data-key": "trouble" }, empty(headlineOf(trouble), trouble.message, back)));
  }
  showState(visit, trouble);
}

function showState(visit, trouble) {
  const stale = trouble && visit.shown;
  const since = stale && ` This is how things stood at ${moment(visit.updated)}; the page keeps trying.`;
  fill(
    banner,
    stale && h("p", null, h("strong", null, headlineOf(trouble)), " ", prose(trouble.message), since),
  );
  const state = report ? "report" : trouble && trouble.kind !== "missing" ? "down" : "live";
  pulse.dataset.state = state;
  fill(pulse, report ? `Written ${moment(report.written)}` : state === "down" ? "Reconnecting" : "Live");
}

function fitToPaper() {
  drawAllCharts();
  for (const table of main.querySelectorAll("table")) {
    table.style.width = "auto";
    table.style.setProperty("--to-paper", Math.min(1, PAPER_WIDTH / table.offsetWidth));
    table.style.width = "";
  }
}

// The token has become a cookie, so the address can be copied without it.
if (!report && location.search) history.replaceState(history.state, "", location.pathname + location.hash);
startTheme(document.getElementById("theme"), redraw);
addEventListener("beforeprint", fitToPaper); // after the theme has changed for paper
addEventListener("hashchange", navigate);
addEventListener("options", redraw);
addEventListener("refresh", () => poll(current));
document.addEventListener("visibilitychange", () => document.hidden || report || poll(current));
navigate();
