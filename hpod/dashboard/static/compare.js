// The selected trials side by side, in what they differ.

import { trialLink } from "./address.js";
import { tagsOf } from "./columns.js";
import { fill, h } from "./dom.js";
import { valueTexts } from "./labels.js";
import { breakable, card, tags } from "./parts.js";
import { seriesOf } from "./search.js";

export const differs = (column, rows) => new Set(rows.map(column.of)).size > 1;

export class Comparison {
  constructor(name, search) {
    Object.assign(this, { name, search });
    this.body = h("div.scroll");
    this.card = card("comparison", "Where the selected trials differ", this.body);
  }

  draw() {
    const { view } = this.search;
    const rows = view.selected;
    this.card.root.hidden = rows.length < 2;
    if (this.card.root.hidden) return;
    const results = view.columns.filter(({ key }) => !/^(param:|(number|seconds|reason)$)/.test(key));
    const head = (row) =>
      h(
        "th",
        { scope: "col" },
        h("i.swatch", { style: `background: var(--${seriesOf(row)})` }),
        h("a", { href: trialLink(this.name, row.number) }, `Trial ${row.number}`),
        tags(tagsOf(row, view)),
      );
    const section = (columns) =>
      h(
        "tbody",
        null,
        columns.filter((column) => differs(column, rows)).map((column) => line(column, rows)),
      );
    fill(
      this.body,
      h(
        "table",
        null,
        h("thead", null, h("tr", null, h("td"), rows.map(head))),
        section(view.parameters),
        section(results),
      ),
    );
    const same = view.parameters.filter((column) => !differs(column, rows) && column.of(rows[0]) !== null);
    const shared = same.map((column) => `${column.name} = ${column.text(rows[0])}`).join(", ");
    fill(this.card.note, shared && `The same in all: ${shared}`);
  }
}

function line(column, rows) {
  const texts = valueTexts(rows.map(column.of), 5);
  const cell = (row) => {
    const changed = column.of(row) !== column.of(rows[0]);
    const text = texts.get(column.of(row)) || column.text(row) || "–";
    return h("td", { class: changed && "differs" }, text);
  };
  const name = column.over ? `${column.over} ${column.name}` : column.name;
  return h("tr", { "data-key": column.key }, h("th", { scope: "row" }, breakable(name)), rows.map(cell));
}
