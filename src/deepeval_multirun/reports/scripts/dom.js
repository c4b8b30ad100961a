// These files are joined in the order that html.py gives, and share one scope.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);

/** An element, from "tag.class.class". Strings become text, never markup. */
function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value);
  }
  return fill(element, children);
}

function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const titleOf = (field) => field.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());
const linkTo = (view) => `#${new URLSearchParams(view)}`;
const nameOf = (item) => item.name ?? item.id ?? "";
/** A case, with its runs and outputs. */
const within = (item) => [item, ...(item.parts ?? []).flatMap(within)];

/** Every output that can be labelled. */
const outputs = data.cases.flatMap(within).filter((item) => item.key);

function say(tone, ...words) {
  fill($("message"), words).className = tone;
}

/** What this report keeps in the browser, which may refuse. */
const stored = {
  key: (name) => `deepeval-multirun:${name}:${location.pathname}`,
  get(name) {
    try {
      return JSON.parse(localStorage.getItem(this.key(name)));
    } catch {
      return null;
    }
  },
  set(name, value) {
    try {
      localStorage.setItem(this.key(name), JSON.stringify(value));
      return true;
    } catch {
      return false;
    }
  },
};
