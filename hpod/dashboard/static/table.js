// The table of trials: sorted, filtered and paged by the address's options.

import { option, optionsUnder, setOptions, trialLink } from "./address.js";
import { fill, h } from "./dom.js";
import { count, duration, number, whole } from "./format.js";
import { badge, card, menu, STATES } from "./parts.js";
import { selection } from "./search.js";

const PAGE = 15;
const MOST_METRICS = 8;

/** Rows without a value come last in either direction, and numbers before text. */
function sorted(rows, column, descending) {
  const pairs = rows.map((row) => [column.of(row) ?? null, row]);
  const compare = ([a], [b]) =>
    typeof a !== typeof b ? (typeof a === "number" ? -1 : 1) : a < b ? -1 : +(a > b);
  const present = pairs
    .filter(([value]) => value !== null)
    .sort((a, b) => (descending ? compare(b, a) : compare(a, b)));
  return [...present, ...pairs.filter(([value]) => value === null)].map(([, row]) => row);
}

export class Table {
  constructor(name, search) {
    Object.assign(this, { name, search });
    this.body = h("div.scroll");
    this.card = card("trials", "Trials", this.body);
    this.find = h("input", {
      type: "search",
      placeholder: "Find",
      "aria-label": "Find in parameters and reasons",
    });
    this.find.oninput = () => setOptions({ find: this.find.value, page: null });
    this.filters = h("div.tools");
    this.card.tools.append(this.filters, this.find);
  }

  columns() {
    const { view, metrics, front, summary } = this.search;
    const leading = new Set(front.length ? front : [summary.best?.number]);
    const link = (row) => [
      h("a", { href: trialLink(this.name, row.number) }, row.number),
      leading.has(row.number) && h("span.tag", null, front.length ? "front" : "best"),
    ];
    const state = (row) => [badge(row.state), row.unranked && h("span.tag.muted", null, row.unranked)];
    const mean = { key: "mean", name: "mean of seeds", of: (row) => row.means?.[view.index] };
    const others = metrics.map((name, index) => ({
      key: `last:${name}`,
      name: `last ${name}`,
      of: (row) => row.last[index],
    }));
    return [
      { key: "number", name: "Trial", of: (row) => row.number, show: link, text: true },
      { key: "state", name: "State", of: (row) => row.state, show: state, text: true },
      ...view.scores.map((each) => ({ ...each, show: (row) => number(each.of(row), 5) })),
      ...(view.ordered.some((row) => row.means) ? [mean] : []),
      { key: "step", name: "Step", of: (row) => row.step },
      ...view.parameters.map((each) => ({
        ...each,
        text: each.choices?.some((value) => typeof value === "string"),
      })),
      ...others.slice(view.scores.length, view.scores.length + MOST_METRICS),
      {
        key: "seconds",
        name: "Time",
        of: (row) => row.seconds,
        show: (row) => row.seconds > 0 && duration(row.seconds),
      },
      { key: "reason", name: "Why", of: (row) => row.reason || null, text: true },
    ];
  }

  draw() {
    const { matching, ordered } = this.search.view;
    const columns = this.columns();
    const descending = option("sort")?.startsWith("-");
    const by = columns.find(({ key }) => key === option("sort")?.replace(/^-/, ""));
    const pages = Math.max(1, Math.ceil(matching.length / PAGE));
    const page = Math.min(pages, Math.max(1, parseInt(option("page")) || 1));
    const rows = (by ? sorted(matching, by, descending) : matching).slice((page - 1) * PAGE, page * PAGE);
    const head = columns.map((column) => this.header(column, column === by, descending));
    const none = ordered.length ? "No trial matches the filters." : "There are no trials yet.";
    fill(
      this.body,
      rows.length
        ? h(
            "table",
            null,
            h("thead", null, h("tr", null, h("th", { "aria-label": "Selected" }), head)),
            h(
              "tbody",
              null,
              rows.map((row) => this.row(row, columns)),
            ),
          )
        : h("p.message", null, none),
    );
    this.drawFilters();
    const turn = (text, to) => {
      const onclick = () => to >= 1 && to <= pages && setOptions({ page: to > 1 ? to : null });
      return h(
        "button",
        { type: "button", "aria-disabled": (to < 1 || to > pages) && "true", onclick },
        text,
      );
    };
    const total = count(ordered.length, "trial");
    fill(
      this.card.note,
      h("span.count", null, matching === ordered ? total : `${whole(matching.length)} of ${total} match`),
      !by && rows.length > 1 && h("span", null, "Best first. Tick trials to follow them in the charts."),
      pages > 1 &&
        h(
          "div.tools.end",
          null,
          turn("Previous", page - 1),
          `${page} of ${whole(pages)}`,
          turn("Next", page + 1),
        ),
    );
  }

  header({ key, name, text }, active, descending) {
    const onclick = () => setOptions({ sort: !active ? key : descending ? null : `-${key}`, page: null });
    const order = active && (descending ? "descending" : "ascending");
    // A long name takes two lines, so that its column stays as narrow as its values.
    const [, group, rest] = (name.length > 10 && name.match(/^(last |.*[./])(.+)$/s)) || [null, null, name];
    return h(
      "th",
      { scope: "col", "data-key": key, "aria-sort": order, class: !text && "number" },
      h("button", { type: "button", title: name, onclick }, group && h("small", null, group), rest),
    );
  }

  row(row, columns) {
    const onchange = () => {
      const chosen = selection();
      if (!chosen.delete(row.number)) chosen.add(row.number);
      setOptions({ selected: [...chosen].join(",") });
    };
    const checked = selection().has(row.number);
    const cell = ({ key, of, show, text }) =>
      h(
        "td",
        { class: key === "reason" ? "why" : !text && "number", title: !show && of(row) },
        show ? show(row) : number(of(row)),
      );
    return h(
      "tr",
      { "data-key": row.number, class: checked && "selected" },
      h(
        "td.pick",
        null,
        h("input", { type: "checkbox", checked, onchange, "aria-label": `Select trial ${row.number}` }),
      ),
      columns.map(cell),
    );
  }

  drawFilters() {
    const { summary, front } = this.search;
    const states = STATES.filter((state) => summary.trials[state] || state === option("state"));
    const choices = [
      ["all", "All trials"],
      ...states.map((state) => [state, state[0].toUpperCase() + state.slice(1)]),
      ...(front.length ? [["front", "Pareto front"]] : []),
      ["selected", "Selected"],
    ];
    const set = [
      ...optionsUnder("brush.").map(([key]) => `brush.${key}`),
      ...["state", "find"].filter(option),
    ];
    const clear = (text, names) => {
      const onclick = () => setOptions(Object.fromEntries([...names, "page"].map((name) => [name, null])));
      return h("button", { type: "button", "data-key": text, onclick }, text);
    };
    fill(
      this.filters,
      selection().size > 0 && clear("Clear selection", ["selected"]),
      set.length > 0 && clear("Clear filters", set),
      menu("Show", "state", choices),
    );
    if (this.find.value !== (option("find") ?? "")) this.find.value = option("find") ?? "";
  }
}
