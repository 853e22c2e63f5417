// The machines: what ran where, each GPU's use, and the queues. For one experiment, or the newest few.

import { experimentLink, option, trialLink } from "./address.js";
import { get, report } from "./api.js";
import { Chart } from "./chart.js";
import { experimentButtons } from "./controls.js";
import { fill, h } from "./dom.js";
import { count, duration, sentence, size, whole } from "./format.js";
import { card, experimentHeading, menu, meter, prose, savedTile, stateBadge, table, tile } from "./parts.js";
import { arrange, isLost, timelineFigure } from "./timeline.js";

const QUEUES = { work: "Work", result: "Results", worker_join: "Joins", worker_leave: "Leaves" };
const MOST_READINGS = 300;
// The broker keeps only each device's latest reading, so the history is what this page has seen.
const readings = new Map();

const sum = (items, of) => items.reduce((total, each) => total + of(each), 0);
const deviceKey = ({ host, pid }, { label }) => `${host} ${pid} ${label}`;

export class FleetView {
  constructor(name) {
    Object.assign(this, { name, title: name ? `Fleet · ${name}` : "Fleet" });
    [this.heading, this.tiles, this.machines, this.queues] = [h("div"), h("div.tiles"), h("div"), h("div")];
    this.chart = new Chart("Timeline of trials", (picked) => {
      const [, trial, experiment] = picked.match(/^(\d+) (.*)$/s);
      location.hash = trialLink(experiment, trial);
    });
    this.timeline = card("timeline", "Timeline", this.chart.root);
    this.tally = h("span.end");
    this.timeline.note.append(this.chart.legend, this.tally);
    const machines = card("machines", "Machines", this.machines).root;
    machines.hidden = Boolean(report);
    this.root = h(
      "div.view",
      null,
      this.heading,
      this.tiles,
      this.timeline.root,
      machines,
      card("queues", "Queues", this.queues).root,
    );
  }

  async load() {
    const data = (this.data = await get("fleet", this.name ? { name: this.name } : {}));
    const own = this.name && data.experiments[0].summary;
    this.id = own?.id;
    data.supervisors = data.supervisors
      .filter(({ pool, only }) => !own || (pool === own.pool && [null, own.name].includes(only)))
      .sort((a, b) => a.host.localeCompare(b.host) || a.pid - b.pid);
    for (const supervisor of data.supervisors) {
      for (const device of supervisor.devices.filter((each) => each.utilisation_percent !== null)) {
        const id = deviceKey(supervisor, device);
        readings.set(id, [...(readings.get(id) ?? []), device.utilisation_percent].slice(-MOST_READINGS));
      }
    }
  }

  draw() {
    const [first] = this.data.experiments;
    fill(
      this.heading,
      this.name
        ? experimentHeading(first.summary, "Fleet", experimentButtons(first))
        : h("div.heading", null, h("h1", null, "Fleet")),
    );
    this.drawTiles();
    this.drawTimeline();
    this.drawMachines();
    this.drawQueues();
  }

  drawTiles() {
    const { supervisors, experiments, attempts } = this.data;
    const devices = supervisors.flatMap((each) => each.devices);
    const total = (name) => sum(experiments, (each) => each.compute[name] ?? 0);
    const compute = Object.fromEntries(
      ["stopped", "steps", "saved_steps", "seconds"].map((name) => [name, total(name)]),
    );
    const running = sum(supervisors, (each) => sum(Object.values(each.running), Number));
    const held = devices.filter((each) => each.holders.length).length;
    fill(
      this.tiles,
      !report &&
        tile(
          "Machines",
          new Set(supervisors.map((each) => each.host)).size,
          `${count(running, "trial")} running`,
        ),
      !report &&
        tile(
          "GPUs in use",
          devices.length ? `${held} / ${devices.length}` : "–",
          !devices.length && "No worker has a GPU",
        ),
      tile(
        "Attempts lost",
        whole(attempts.filter(isLost).length),
        `${count(attempts.filter((each) => each.attempt > 1).length, "restart")} on the timeline`,
      ),
      tile(
        "Compute",
        duration(compute.seconds),
        this.name ? "on all workers" : `in ${count(experiments.length, "experiment")}`,
      ),
      savedTile({ ...compute, saved_seconds: total("saved_seconds") || null }),
    );
  }

  drawTimeline() {
    const { attempts, experiments, now } = this.data;
    const rows = arrange(attempts, option("lanes") === "device", now);
    this.chart.root.style.height = `${Math.max(140, 50 + rows.length * (rows.length > 16 ? 18 : 30))}px`;
    this.chart.show(() => timelineFigure(rows));
    fill(
      this.timeline.tools,
      menu("Lanes", "lanes", [
        ["worker", "By worker"],
        ["device", "By device"],
      ]),
    );
    const all = sum(experiments, (each) => each.attempt_count);
    fill(
      this.tally,
      all > attempts.length && `The latest ${whole(attempts.length)} of ${count(all, "attempt")}`,
    );
  }

  drawMachines() {
    const names = new Map(this.data.experiments.map(({ summary }) => [summary.id, summary.name]));
    // What the notices or the table of queues say is not said again.
    const said = this.data.experiments.flatMap(({ summary }) => [
      summary.waiting ?? "",
      ...(this.name ? summary.warnings : []),
    ]);
    const isSaid = (host, why) => said.some((text) => text.includes(`${host} takes no trial: ${why}`));
    const machine = (supervisor) => {
      const { host, pid, pool, only, running, refusals, devices } = supervisor;
      const facts = [
        `pid ${pid}`,
        `pool ${pool}`,
        only && `only ${only}`,
        !devices.length && "CPU",
        `${count(sum(Object.values(running), Number), "trial")} running`,
      ];
      const refused = Object.entries(refusals).filter(([id, why]) => names.has(id) && !isSaid(host, why));
      return h(
        "div.machine",
        { "data-key": `${host} ${pid}` },
        h("h3", null, host, h("span.muted", null, facts.filter(Boolean).join(" · "))),
        refused.map(([id, why]) => h("p.bad", null, `It takes no trial of ${names.get(id)}: `, prose(why))),
        h(
          "div.devices",
          null,
          devices.map((device) => deviceBox(device, readings.get(deviceKey(supervisor, device)))),
        ),
      );
    };
    const none = h(
      "p.muted",
      null,
      prose("No worker is connected. Start one on each machine with `hpod worker`."),
    );
    fill(this.machines, this.data.supervisors.length ? this.data.supervisors.map(machine) : none);
  }

  drawQueues() {
    const depth = ({ pending, actioned }) =>
      h(
        "td.number",
        null,
        h("strong", null, whole(pending)),
        h("span.muted", null, ` of ${whole(pending + actioned)}`),
      );
    const row = ({ summary, queues, driver }) =>
      h(
        "tr",
        { "data-key": summary.id },
        h(
          "td.lead",
          null,
          h("a", { href: experimentLink(summary.name) }, summary.name),
          !this.name &&
            summary.waiting &&
            h("div.muted", null, prose(sentence(`Waiting: ${summary.waiting}`))),
        ),
        h("td", null, stateBadge(summary)),
        h("td", null, driver ? `${driver.host}, pid ${driver.pid}` : "–"),
        h("td.number", null, summary.workers),
        Object.keys(QUEUES).map((queue) => depth(queues[queue])),
      );
    const columns = [
      "Experiment",
      "State",
      "Driver",
      "Workers#",
      ...Object.values(QUEUES).map((each) => `${each} pending#`),
    ];
    const { experiments } = this.data;
    fill(
      this.queues,
      experiments.length
        ? table(columns, experiments.map(row))
        : h("p.muted", null, "There are no experiments yet."),
    );
  }
}

function deviceBox(
  { label, name, memory_bytes, memory_used_bytes, utilisation_percent, holders },
  history = [],
) {
  const gauge = (title, share, text) =>
    h(
      "div.share",
      null,
      h("span", null, title),
      h("span.muted", null, text),
      meter(share, `${title} of GPU ${label}`),
    );
  const points = history
    .map((value, index) => `${(index / (history.length - 1)) * 100},${101 - value}`)
    .join(" ");
  const trend = {
    viewBox: "0 0 100 102",
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": "Load while this page was open",
  };
  const holder = ({ experiment, trial }) =>
    h("a", { href: trialLink(experiment, trial) }, `${experiment} / ${trial}`);
  return h(
    "div.device",
    { "data-key": label },
    h("h4", null, `GPU ${label}`, h("span.muted", null, name)),
    utilisation_percent !== null && [
      h("svg.trend", trend, history.length > 1 && h("polyline", { points })),
      gauge("Load", utilisation_percent / 100, `${Math.round(utilisation_percent)}%`),
    ],
    memory_used_bytes !== null &&
      memory_bytes > 0 &&
      gauge(
        "Memory",
        memory_used_bytes / memory_bytes,
        `${size(memory_used_bytes)} of ${size(memory_bytes)}`,
      ),
    h("div.holders", null, holders.length ? holders.map(holder) : h("span.muted", null, "Free")),
  );
}
