// The view and the keys. The address holds the view, so that a link, a reload and Back all give
// the same page.

let view = new URLSearchParams(location.hash.slice(1));

function draw() {
  view = new URLSearchParams(location.hash.slice(1));
  const queue = inQueue();
  document.body.classList.toggle("queueing", queue);
  say("");
  aimAt(null);
  fill($("queue"));
  document.dispatchEvent(new Event("view"));
  if (!queue) return;
  drawQueue();
  scrollTo(0, 0);
}

function go(to, how = "push") {
  if (how === "push") document.dispatchEvent(new Event("leaving"));
  history[`${how}State`](null, "", linkTo(to));
  draw();
}

function withForm(action) {
  const form = formInSight();
  if (form) action(form);
  else say("error", "Nothing was labelled. Keys act on the outlined form, when it is in sight.");
}

function step(by) {
  if (inQueue()) stepInQueue(by);
  else if ($("list")) stepInList(by);
}

const KEYS = {
  p: (letter) => withForm((form) => labelByKey(form, true, letter)),
  f: (letter) => withForm((form) => labelByKey(form, false, letter)),
  x: () => withForm((form) => form.give(null)),
  n: () => withForm((form) => form.note.focus()),
  j: () => step(1),
  k: () => step(-1),
  z: undo,
  "/": () => $("search")?.focus(),
};

function onKey(event) {
  if ($("naming").open || event.key === "Shift") return;
  const letterBefore = idleLetter;
  idleLetter = "";
  if (event.target.matches("textarea, select, input")) {
    if (event.key === "Escape") event.target.closest(".label")?.focus({ preventScroll: true });
    return;
  }
  const key = event.key.toLowerCase();
  if (event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z")) return;
  if (Object.hasOwn(KEYS, key)) {
    event.preventDefault();
    if (!event.repeat || "jk".includes(key)) KEYS[key](event.key);
  } else if (/^[\p{L}\p{N}]$/u.test(key)) {
    beginNote(letterBefore);
  }
}

function onLink(event) {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.hash.slice(1));
  if (!inQueue() && link.hash && $("list")) showList();
}

function switchTheme() {
  const { style } = document.documentElement;
  const dark = style.colorScheme
    ? style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
  stored.set("theme", style.colorScheme);
}

$("theme").addEventListener("click", switchTheme);
document.addEventListener("keydown", onKey);
document.addEventListener("click", onLink);
document.addEventListener("focusin", ({ target }) => {
  if (target.closest(".holder")) aimAt(formAround(target));
});
addEventListener("popstate", draw);
new ResizeObserver(() =>
  document.documentElement.style.setProperty("--dock", `${$("dock").offsetHeight}px`),
).observe($("dock"));

document.documentElement.style.colorScheme = stored.get("theme") ?? "";
$("labelling").hidden = $("dock").hidden = !outputs.length;
labels.read();
drawLabelBar();
drawQueueLinks();
draw();
