// Builds and updates elements. Text only ever becomes text nodes, so nothing that a user wrote is markup.

const HANDLERS = ["onclick", "onchange", "oninput", "onkeydown"];
const PROPERTIES = ["checked", "selected"];
const SHAPES = ["svg", "polyline"];

const present = (children) =>
  children
    .flat(Infinity)
    .filter((each) => each !== null && each !== undefined && each !== false && each !== "");

/** `h("a.big", { href }, "text")`. Attributes and children that are null or false are left out. */
export function h(name, attributes, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = SHAPES.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (key.startsWith("on") || PROPERTIES.includes(key)) element[key] = value;
    else if (value !== null && value !== undefined && value !== false) element.setAttribute(key, value);
  }
  element.append(...present(children));
  return element;
}

/** Makes `parent` hold these children, changing only what differs: focus and selected text survive. */
export function fill(parent, ...children) {
  const focused = document.activeElement;
  const nodes = present(children).map((each) =>
    each instanceof Node ? each : document.createTextNode(each),
  );
  patchChildren(parent, nodes);
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function patchChildren(parent, wanted) {
  const spare = new Map();
  for (const node of parent.childNodes) {
    if (!spare.has(keyOf(node))) spare.set(keyOf(node), []);
    spare.get(keyOf(node)).push(node);
  }
  const nodes = wanted.map((fresh) => {
    const old = spare.get(keyOf(fresh))?.shift();
    return old ? patch(old, fresh) : fresh;
  });
  for (const left of spare.values()) left.forEach((node) => node.remove());
  nodes.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

function patch(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const { name } of [...old.attributes]) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = fresh[name];
  const { value, checked } = fresh;
  patchChildren(old, [...fresh.childNodes]);
  if (old.nodeName === "SELECT" && old.value !== value) old.value = value;
  if (old.nodeName === "INPUT") old.checked = checked;
  return old;
}
