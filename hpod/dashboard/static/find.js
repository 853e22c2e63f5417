// Find, among what the table shows of each trial and the exact values behind that.

import { flagsOf, tagsOf } from "./columns.js";

/** The trials that have every word. A whole number matches whole, and puts the trial of that number first. */
export function find(rows, query, view) {
  const wanted = query.trim().toLowerCase();
  const named = wanted.match(/^(?:trial\s*#?|#)\s*(\d+)$/);
  if (named) return rows.filter((row) => row.number === Number(named[1]));
  const tests = wanted.split(/\s+/).map(testFor);
  const found = rows.filter((row) => {
    const cells = cellsOf(row, view);
    return tests.every((test) => cells.some(test));
  });
  const isNamed = (row) => String(row.number) === wanted;
  return [...found.filter(isNamed), ...found.filter((row) => !isNamed(row))];
}

function testFor(word) {
  if (!/^\d+$/.test(word)) return ({ text }) => text.includes(word);
  return ({ text, numeric }) =>
    numeric ? text === word || text.startsWith(`${word}.`) : text.includes(word);
}

function cellsOf(row, view) {
  const cells = [...tagsOf(row, view), ...flagsOf(row, view)].map((text) => ({ text }));
  for (const column of view.columns) {
    const value = column.of(row);
    const numeric = typeof value === "number";
    cells.push({ text: column.text(row).toLowerCase(), numeric });
    if (value !== null && column.key !== "seconds") cells.push({ text: `${value}`.toLowerCase(), numeric });
  }
  return cells;
}
