// The table of trials: sorted, filtered and paged by the address's options.

import { option, optionsUnder, setOptions, trialLink } from "./address.js";
import { report } from "./api.js";
import { flagsOf, tagsOf } from "./columns.js";
import { differs } from "./compare.js";
import { fill, h } from "./dom.js";
import { count, whole } from "./format.js";
import { badge, breakable, card, menu, STATES, tags } from "./parts.js";
import { selection } from "./search.js";

const PAGE = 15;

/** Rows without a value come last in either direction, and numbers before text. */
function sorted(rows, column, descending) {
  const pairs = rows.map((row) => [(column.order ?? column.of)(row), row]);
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
      "aria-label": "Find in the trials",
    });
    this.find.oninput = () => setOptions({ find: this.find.value, page: null });
    this.filters = h("div.tools");
    this.card.tools.append(this.filters, this.find);
  }

  draw() {
    const { matching, ordered, columns, selected } = this.search.view;
    const differing = new Set(this.search.view.parameters.filter((column) => differs(column, selected)));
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
            h("thead", null, h("tr", null, h("th.pick", { "aria-label": "Selected" }), head)),
            h(
              "tbody",
              null,
              rows.map((row) => this.row(row, differing)),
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
      rows.length > 1 &&
        h("span", null, `${by ? "" : "Best first. "}Tick trials to follow and compare them.`),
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

  header({ key, name, over, left }, active, descending) {
    const onclick = () => setOptions({ sort: !active ? key : descending ? null : `-${key}`, page: null });
    const order = active && (descending ? "descending" : "ascending");
    // A long name takes two lines, so that its column stays as narrow as its values.
    const [, group, rest] = (name.length > 10 && name.match(/^(last |.*[./])(.+)$/s)) || [null, "", name];
    const above = over ? `${over} ${group}` : group;
    return h(
      "th",
      {
        scope: "col",
        "data-key": key,
        "aria-sort": order,
        class: key === "number" ? "trial" : !left && "number",
      },
      h(
        "button",
        { type: "button", title: name, onclick },
        above && h("small", null, breakable(above)),
        rest,
      ),
    );
  }

  cell(row, column, marked) {
    const { view } = this.search;
    if (column.key === "number") {
      return h(
        "td.trial",
        null,
        h("a", { href: trialLink(this.name, row.number) }, row.number),
        tags(tagsOf(row, view)),
      );
    }
    if (column.key === "state") return h("td", null, badge(row.state), tags(flagsOf(row, view), ".muted"));
    const kinds = [column.key === "reason" && "why", !column.left && "number", marked && "differs"];
    return h("td", { class: kinds.filter(Boolean).join(" "), title: column.of(row) }, column.text(row));
  }

  /** `differing` are the columns in which the selected trials differ. */
  row(row, differing) {
    const onchange = () => {
      const chosen = selection();
      if (!chosen.delete(row.number)) chosen.add(row.number);
      setOptions({ selected: [...chosen].join(",") });
    };
    const checked = selection().has(row.number);
    return h(
      "tr",
      { "data-key": row.number, class: checked && "selected" },
      h(
        "td.pick",
        null,
        h("input", { type: "checkbox", checked, onchange, "aria-label": `Select trial ${row.number}` }),
      ),
      this.search.view.columns.map((column) => this.cell(row, column, checked && differing.has(column))),
    );
  }

  metricPicker() {
    const { metricColumns, carried } = this.search;
    const offered = metricColumns.filter(({ place }) => !report || carried.includes(place));
    const box = ({ metric, shown, usual }) => {
      const onchange = () => {
        setOptions({ [`column.${metric}`]: shown === usual ? +!shown : null });
        dispatchEvent(new Event("refresh"));
      };
      return h(
        "label",
        { "data-key": metric },
        h("input", { type: "checkbox", checked: shown, onchange }),
        metric,
      );
    };
    const title = `Metrics: ${offered.filter((each) => each.shown).length} of ${offered.length}`;
    return (
      offered.length > 0 &&
      h("details.picker", null, h("summary.button", null, title), h("div", null, offered.map(box)))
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
      this.metricPicker(),
      menu("Show", "state", choices),
    );
    if (this.find.value !== (option("find") ?? "")) this.find.value = option("find") ?? "";
  }
}
