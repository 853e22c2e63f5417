// Light and dark, and the style sheet's colours for what is drawn by script.

const CHOICES = ["auto", "light", "dark"];
const NAMES = [
  ...["text", "muted", "line", "grid", "card", "accent", "best", "worst", "dim", "baseline"],
  ...["queued", "running", "paused", "completed", "stopped", "failed", "cancelled"],
  ...["series-0", "series-1", "series-2", "series-3", "series-4", "series-5"],
];
let resolved = null;

export const PAPER_WIDTH = 660;
export let printing = false;

export function colors() {
  if (!resolved) {
    const probe = document.head.appendChild(document.createElement("span"));
    const read = (name) => {
      probe.style.color = `var(--${name})`;
      return getComputedStyle(probe).color;
    };
    resolved = Object.fromEntries(NAMES.map((name) => [name, read(name)]));
    probe.remove();
  }
  return resolved;
}

/** From the colour of the best trial at 0 to that of the worst at 1. */
export function shade(share) {
  const [from, to] = [colors().best, colors().worst].map((each) => each.match(/\d+/g).map(Number));
  return `rgb(${from.map((part, index) => Math.round(part + (to[index] - part) * share))})`;
}

// A browser may refuse storage, as some do for a file. The choice then lasts until the page is closed.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

export function startTheme(button, changed) {
  let choice = CHOICES.find((each) => each === withStorage((storage) => storage.getItem("theme"))) ?? "auto";
  const apply = () => {
    document.documentElement.style.colorScheme = printing ? "light" : choice === "auto" ? "" : choice;
    button.textContent = `Theme: ${choice}`;
    resolved = null;
    changed();
  };
  button.onclick = () => {
    choice = CHOICES[(CHOICES.indexOf(choice) + 1) % CHOICES.length];
    withStorage((storage) => storage.setItem("theme", choice));
    apply();
  };
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", apply);
  for (const type of ["beforeprint", "afterprint"]) {
    addEventListener(type, () => {
      printing = type === "beforeprint";
      apply();
    });
  }
  apply();
}
