// The part of the address after `#`: a path that names the view, and options that hold its state.

function split() {
  const [path, ...query] = location.hash.slice(1).split("?");
  return { path: path || "/", options: new URLSearchParams(query.join("?")) };
}

export const path = () => split().path;
export const option = (name) => split().options.get(name);
export const optionsUnder = (prefix) =>
  [...split().options]
    .filter(([key]) => key.startsWith(prefix))
    .map(([key, v]) => [key.slice(prefix.length), v]);

/** Null removes an option. The history gains no entry, so Back leaves the view. */
export function setOptions(changes) {
  const { path, options } = split();
  for (const [name, value] of Object.entries(changes)) {
    if (value === null || value === "") options.delete(name);
    else options.set(name, value);
  }
  const query = options.toString().replaceAll("%2C", ",").replaceAll("%3A", ":");
  history.replaceState(history.state, "", `#${path}${query && "?"}${query}`);
  dispatchEvent(new Event("options"));
}

export const experimentLink = (name) => `#/experiments/${encodeURIComponent(name)}`;
export const trialLink = (name, number) => `${experimentLink(name)}/trials/${number}`;
