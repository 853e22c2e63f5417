// What Back and Forward bring back besides the address: how a view was scrolled and zoomed.

const INNER = "main .scroll, main .parallel";
const memories = new Map();

// The browser would restore the position while the view is still loading, and so too short.
history.scrollRestoration = "manual";

function entry() {
  if (!history.state?.entry) history.replaceState({ entry: Math.random() + 1 }, "");
  return history.state.entry;
}

/** That of the history's current entry. */
export function memory() {
  if (!memories.has(entry())) memories.set(entry(), { zooms: new Map(), top: 0, lefts: [] });
  return memories.get(entry());
}

/** For a new entry that shows the same view as the one before. */
export const shareMemory = (held) => memories.set(entry(), held);

export function noteScroll(held) {
  held.top = scrollY;
  held.lefts = [...document.querySelectorAll(INNER)].map((each) => each.scrollLeft);
}

export function restoreScroll({ top, lefts }) {
  scrollTo(0, top);
  document.querySelectorAll(INNER).forEach((each, index) => (each.scrollLeft = lefts[index] ?? 0));
}
