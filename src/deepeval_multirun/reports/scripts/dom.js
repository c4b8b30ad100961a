// The page's data, and the helpers that all the other scripts use.
//
// html.py joins these files into one script, so they share one scope and have no imports. This file
// comes first, and main.js comes last and starts the page.
//
//   log.js, csv.js, standing.js   the rules for labels, which mirror those in Python
//   kept.js, labels.js            the labels that the browser stores, and the changes to them
//   form.js, name.js              the form that labels one output, and the labeller's name
//   labelling.js                  undoing, exporting and loading labels
//   case.js, plots.js             drawing one case
//   list.js, queue.js, judges.js  the views: all cases, one output at a time, two judges
//
// The files tell each other of changes through three events on `document`: "viewleave" before the
// view changes, "viewchange" after it has, and "labelschange" after the labels have.

const byId = (id) => document.getElementById(id);

/**
 * Everything that Python gives the page. page/cases.py makes the `cases`, and page/labels.py the
 * rest. An "item" in these scripts is a case, or one of its `parts`, which are its runs and
 * outputs.
 */
const data = JSON.parse(byId("data").textContent);

/** Every output on the page that can be labelled. */
const OUTPUTS = data.cases.flatMap(withParts).filter((item) => item.key);

/**
 * Creates an element from a selector such as "span.tag.person".
 *
 * An attribute whose name starts with "on" is an event listener, and `style` is an object. See
 * `setChildren` for the children.
 */
function element(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length > 0) node.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice("on".length), value);
    else if (name === "style") Object.assign(node.style, value);
    else node.setAttribute(name, value);
  }
  return setChildren(node, children);
}

/**
 * Replaces the children of `node`, and returns it. A string becomes text, and never markup.
 *
 * Arrays are flattened and falsy values are skipped, so `condition && child` is an optional child.
 */
function setChildren(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

/** Returns a paragraph, or null if there is no text. */
function paragraph(text) {
  return text ? element("p", {}, text) : null;
}

/** Shows a message in the bar at the foot of the page. `tone` is its CSS class, or "" for none. */
function showMessage(tone, ...content) {
  setChildren(byId("message"), content);
  byId("message").className = tone;
}

function clearMessage() {
  showMessage("");
}

function plural(count, noun) {
  return count === 1 ? `${count} ${noun}` : `${count} ${noun}s`;
}

/** Turns a field's name, such as "expected_output", into a heading: "Expected output". */
function titleOf(field) {
  return field.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());
}

/** Returns the link to a view, given its parameters. */
function linkTo(parameters) {
  return `#${new URLSearchParams(parameters)}`;
}

function nameOf(item) {
  return item.name ?? item.id ?? "";
}

/** Returns an item, followed by all its runs and outputs at any depth. */
function withParts(item) {
  const parts = item.parts ?? [];
  return [item, ...parts.flatMap(withParts)];
}

/** This report's values in localStorage. A browser may refuse storage, which is no error here. */
const browserStorage = {
  key(name) {
    return `deepeval-multirun:${name}:${location.pathname}`;
  },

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
    } catch {
      // The value then lasts only as long as this page is open.
    }
  },
};
