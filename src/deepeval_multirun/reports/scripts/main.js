// Switches between views, handles the keyboard's shortcuts, and starts the page.
//
// The view is what the page shows: a filtered list, one case, or an item in a queue. Its parameters
// are in the address, after the "#", so that a link, a reload and Back all give the same page.

let view = viewInAddress();

function viewInAddress() {
  return new URLSearchParams(location.hash.slice(1));
}

function drawView() {
  view = viewInAddress();
  const isQueue = isInQueue();
  document.body.classList.toggle("queueing", isQueue);
  clearMessage();
  activateForm(null);
  setChildren(byId("queue"));
  document.dispatchEvent(new Event("viewchange"));
  if (isQueue) {
    drawQueue();
    scrollTo(0, 0);
  }
}

/** Goes to another view, from which Back returns to this one. */
function pushView(parameters) {
  document.dispatchEvent(new Event("viewleave"));
  history.pushState(null, "", linkTo(parameters));
  drawView();
}

/** Goes to another view, which takes the place of this one in the browser's history. */
function replaceView(parameters) {
  history.replaceState(null, "", linkTo(parameters));
  drawView();
}

function withActiveForm(action) {
  const form = activeFormInSight();
  if (form) action(form);
  else
    showMessage(
      "error",
      "Nothing was labelled. Keys act on the outlined form, when it is in sight.",
    );
}

/** Moves to the next output if `step` is 1, or to the previous one if it is -1. */
function stepThroughOutputs(step) {
  if (isInQueue()) stepInQueue(step);
  else if (byId("list")) stepInList(step);
}

/** Each shortcut is given its letter as it was typed, in upper or lower case. */
const SHORTCUTS = {
  p: (letter) => withActiveForm((form) => labelByKey(form, true, letter)),
  f: (letter) => withActiveForm((form) => labelByKey(form, false, letter)),
  x: () => withActiveForm((form) => form.setVerdict(null)),
  n: () => withActiveForm((form) => form.note.focus()),
  j: () => stepThroughOutputs(1),
  k: () => stepThroughOutputs(-1),
  z: undo,
  "/": () => byId("search")?.focus(),
};
const SHORTCUTS_THAT_REPEAT = ["j", "k"];
const LETTER_OR_DIGIT = /^[\p{L}\p{N}]$/u;

function onKeyDown(event) {
  if (byId("naming").open || event.key === "Shift") return;
  const previousLetter = unusedLetter;
  unusedLetter = "";
  if (event.target.matches("textarea, select, input")) {
    if (event.key === "Escape") event.target.closest(".label")?.focus({ preventScroll: true });
    return;
  }

  // Keys with a modifier are left to the browser, except for Ctrl-Z or Cmd-Z, which undoes.
  const key = event.key.toLowerCase();
  const hasControlKey = event.ctrlKey || event.metaKey;
  if (event.altKey || (hasControlKey && key !== "z")) return;

  if (Object.hasOwn(SHORTCUTS, key)) {
    event.preventDefault();
    if (!event.repeat || SHORTCUTS_THAT_REPEAT.includes(key)) SHORTCUTS[key](event.key);
  } else if (LETTER_OR_DIGIT.test(key)) {
    beginNote(previousLetter); // The browser then types this key into the note.
  }
}

/** Follows a link within the page. A click with a modifier is left to open a new tab. */
function onClick(event) {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  pushView(link.hash.slice(1));
  if (!isInQueue() && link.hash && byId("list")) scrollToList();
}

function switchTheme() {
  const { style } = document.documentElement;
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const currentTheme = style.colorScheme || systemTheme;
  style.colorScheme = currentTheme === "dark" ? "light" : "dark";
  browserStorage.set("theme", style.colorScheme);
}

/**
 * Tells the style sheet the height of the bar at the foot of the page, so nothing hides under it.
 */
function publishDockHeight() {
  document.documentElement.style.setProperty("--dock", `${byId("dock").offsetHeight}px`);
}

byId("theme").addEventListener("click", switchTheme);
document.addEventListener("keydown", onKeyDown);
document.addEventListener("click", onClick);
document.addEventListener("focusin", ({ target }) => {
  if (target.closest(".holder")) activateForm(formFor(target));
});
addEventListener("popstate", drawView);
new ResizeObserver(publishDockHeight).observe(byId("dock"));

document.documentElement.style.colorScheme = browserStorage.get("theme") ?? "";
byId("labelling").hidden = OUTPUTS.length === 0;
byId("dock").hidden = OUTPUTS.length === 0;
labels.read();
drawLabelBar();
drawQueueLinks();
drawView();
