// The address holds the view, so that a link, a reload and Back all give the same page.

let view;
let remembering;

function draw() {
  clearTimeout(remembering);
  view = new URLSearchParams(location.hash.slice(1));
  const queue = inQueue();
  $("overview").hidden = $("browse").hidden = queue;
  $("queue").hidden = !queue;
  say("");
  drawQueueLinks();
  if (queue) {
    fill($("list"));
    drawQueue();
    return scrollTo(0, 0);
  }
  fill($("queue"));
  const left = history.state;
  drawList(left);
  const top = $("browse").offsetTop;
  scrollTo(0, left ? left.scroll : view.has("case") ? top : Math.min(scrollY, top));
}

function go(to, how = "push") {
  if (how === "push") remember();
  history[`${how}State`](null, "", linkTo(to));
  draw();
}

function remember() {
  if (!inQueue()) history.replaceState({ ...listPlace(), scroll: scrollY }, "");
}

function rememberSoon() {
  clearTimeout(remembering);
  remembering = setTimeout(remember, 150);
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const owner = event.target.closest(".part, .case") ?? $("queue").querySelector(".case");
  const form = owner?.querySelector(":scope > .whole, :scope > div > .whole");
  if (event.target.matches("textarea, #search")) {
    if (event.key === "Escape" && owner) (inQueue() ? $("queue") : owner.firstChild).focus();
    return;
  }
  const step = inQueue() ? stepInQueue : stepInList;
  const press = (key) => () => {
    // A held key, or one on a closed case, would label what nobody has read.
    if (!form || event.repeat || owner.open === false) return;
    (event.target.closest(".label") ?? form).querySelector(`[data-key=${key}]`).click();
  };
  const action = {
    p: press("p"),
    f: press("f"),
    n: () => form?.querySelector("textarea").focus(),
    j: () => step(1),
    k: () => step(-1),
    "/": () => $("search").focus(),
  }[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action();
}

function onLink(event) {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.hash.slice(1));
}

function onLabels() {
  drawLabelBar();
  drawQueueLinks();
  if (!inQueue()) drawFigures();
}

function switchTheme() {
  const { style } = document.documentElement;
  const dark = style.colorScheme
    ? style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
  stored.set("theme", style.colorScheme);
}

$("search").addEventListener("input", () => {
  const [show, q] = [view.get("show"), $("search").value];
  go({ ...(show && { show }), ...(q && { q }) }, view.has("q") ? "replace" : "push");
});
$("figures").addEventListener("input", (event) => go(withQuery({ show: event.target.value })));
$("more").addEventListener("click", () => drawMore());
$("list").addEventListener("toggle", rememberSoon, true);
$("list").addEventListener("labelled", (event) => {
  if (!event.target.closest(".part")) {
    event.target.closest(".case").firstChild.focus({ preventScroll: true });
    stepInList(1);
  }
});
$("queue").addEventListener("labelled", moveOn);
$("export").addEventListener("click", exportLabels);
$("load").addEventListener("click", () => $("file").click());
$("file").addEventListener("change", loadLabels);
$("forget").addEventListener("click", forgetLabels);
$("theme").addEventListener("click", switchTheme);
document.addEventListener("labels", onLabels);
document.addEventListener("keydown", onKey);
document.addEventListener("click", onLink);
addEventListener("scroll", rememberSoon);
addEventListener("popstate", draw);
addEventListener("storage", () => {
  labels.read(); // Another tab has given one.
  onLabels();
});
new IntersectionObserver(([more]) => more.isIntersecting && drawMore(), {
  rootMargin: "600px",
}).observe($("more"));

history.scrollRestoration = "manual";
document.documentElement.style.colorScheme = stored.get("theme") ?? "";
$("labelling").hidden = !outputs.size;
labels.read();
drawLabelBar();
draw();
