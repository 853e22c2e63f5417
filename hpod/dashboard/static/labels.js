// Short forms of names and values that can still be told apart.

import { number } from "./format.js";

const WORD = /[^\s./_:,=-]{1,12}[\s./_:,=-]*|[\s./_:,=-]+/gu;

/** Each of `texts` in about `most` characters. A word in which it parts from another is never left out. */
export function abridge(texts, most) {
  if (texts.every((text) => text.length <= most)) return texts;
  const split = texts.map((text) => text.match(WORD) ?? []);
  const sequels = new Map();
  for (const words of split) {
    let start = "";
    for (const word of [...words, ""]) {
      sequels.set(start, (sequels.get(start) ?? new Set()).add(word));
      start += word;
    }
  }
  const short = split.map((words, index) =>
    texts[index].length <= most ? texts[index] : abridgeOne(words, sequels, most),
  );
  return unlessShared(short, texts);
}

function abridgeOne(words, sequels, most) {
  const places = [...words.keys()];
  const kept = new Set(places.filter((place) => sequels.get(words.slice(0, place).join("")).size > 1));
  const joined = () =>
    words.map((word, place) => (kept.has(place) ? word : !place || kept.has(place - 1) ? "…" : "")).join("");
  const keepIfRoom = (place) => {
    if (kept.has(place)) return false;
    kept.add(place);
    if (joined().length > most) kept.delete(place);
    return kept.has(place);
  };
  // The ends first, and then whatever stands next to a word that is kept.
  [words.length - 1, 0].forEach(keepIfRoom);
  const isNext = (place) => kept.has(place - 1) || kept.has(place + 1);
  let grown = true;
  while (grown) grown = places.toReversed().some((place) => isNext(place) && keepIfRoom(place));
  return joined();
}

/** Numbers are rounded, unless two different ones would then read the same. */
export function valueTexts(values, digits = 4) {
  const distinct = [...new Set(values)];
  const rounded = distinct.map((value) => number(value, digits));
  const texts = unlessShared(rounded, distinct.map(String));
  return new Map(distinct.map((value, index) => [value, texts[index]]));
}

function unlessShared(short, full) {
  const uses = new Map();
  for (const text of short) uses.set(text, (uses.get(text) ?? 0) + 1);
  return short.map((text, index) => (uses.get(text) > 1 ? full[index] : text));
}
