// The list of cases. Only the rows that have been scrolled to are drawn.

const ROWS_AT_ONCE = 100;
const OPEN_AT_FIRST = 3;
let listed = [];
let current; // The row that J and K step from.
let remembering;

/** So that case, accents and the way a letter is composed make no difference. */
function fold(text) {
  const bare = text.normalize("NFKD").toLowerCase().toUpperCase();
  return bare.normalize("NFKD").replace(/[\u0300-\u036f]/g, "");
}

const QUOTE = /["“”„«»]/g;
const withOneSpace = (text) => text.replace(/\s+/g, " ");

/** A query's words, and its phrases in quotes. A quote that is still open runs to the end. */
function termsOf(query) {
  const parts = withOneSpace(fold(query)).split(QUOTE);
  const isQuoted = (at) => at % 2 === 1;
  return parts.flatMap((part, at) => (isQuoted(at) ? part.trim() : part.split(" "))).filter(Boolean);
}

/** The query as one id, which may stand in quotes. */
const unquoted = (query) => fold(query).trim().replace(/^["“„«](.*)["”“»]$/s, "$1");

/** Its own, and those that a baseline knows its metrics by. */
const idsOf = (item) => [
  item.id ?? "",
  nameOf(item),
  ...(item.series ?? []).map((each) => each.id ?? ""),
];
/** It is, or holds, the case whose whole id is in the address or the search. */
function isWanted(item) {
  const id = view.has("case") ? fold(view.get("case")).trim() : unquoted(view.get("q") ?? "");
  return Boolean(id) && searchable(item).ids.includes(id);
}

function searchable(item) {
  const words = (each) => [
    each.error,
    each.test,
    each.notes,
    each.tags,
    each.texts?.map(([, text]) => text),
    each.series?.map((series) => [
      series.name,
      series.note,
      series.votes?.map((vote) => [vote.judge, vote.reason, vote.error]),
    ]),
  ];
  if (!item.search) {
    const ids = within(item).flatMap(idsOf).map(fold);
    item.search = {
      ids,
      text: withOneSpace([...ids, fold(within(item).map(words).flat(Infinity).join("\0"))].join("\0")),
    };
  }
  return item.search;
}

/** An exact id comes first, then ids that hold the query, then the rest. */
function search(query) {
  const [whole, terms] = [unquoted(query), termsOf(query)];
  if (!terms.length) return data.cases;
  const ranks = [[], [], [], []];
  for (const item of data.cases) {
    const { ids, text } = searchable(item);
    if (!terms.every((term) => text.includes(term))) continue;
    const tests = [
      item.id === query.trim(),
      ids.includes(whole),
      ids.some((id) => id.includes(whole)),
      true,
    ];
    ranks[tests.indexOf(true)].push(item);
  }
  return ranks.flat();
}

function figuresOf(item) {
  const labelled = labels.all.length > 0 && isLabelled(item);
  return labelled ? [...item.figures, "labelled"] : item.figures;
}

const matches = () => search(view.get("q") ?? "");

function hits(found = matches()) {
  return view.get("tag") ? found.filter((item) => item.tags?.includes(view.get("tag"))) : found;
}

/** Each figure counts among the hits of the search and the tag, so it gives just that many rows. */
function drawFigures(among = hits()) {
  const counts = new Map();
  for (const name of among.flatMap(figuresOf)) counts.set(name, (counts.get(name) ?? 0) + 1);
  for (const figure of document.querySelectorAll("[data-count]")) {
    figure.textContent = counts.get(figure.dataset.count) ?? 0;
    if (figure.href) figure.href = linkTo(filters({ show: figure.dataset.count }));
  }
}

/** The filters in force, with some changed. */
function filters(changed) {
  const all = { show: view.get("show"), tag: view.get("tag"), q: view.get("q"), ...changed };
  return Object.entries(all).filter(([, value]) => value);
}

function drawList() {
  current = null;
  fill($("list"));
  if (inQueue()) return;
  const found = matches();
  const [among, show] = [hits(found), view.has("case") ? null : (view.get("show") ?? "all")];
  listed = among.filter(show ? (item) => figuresOf(item).includes(show) : isWanted);
  drawFigures(among);
  if ($("search").value !== (view.get("q") ?? "")) $("search").value = view.get("q") ?? "";
  $("tag").value = view.get("tag") ?? "";
  for (const figure of $("figures").children) figure.ariaPressed = figure.value === show;
  $("views").value = show;
  if (!$("views").value) $("views").value = "all";
  const cases = data.cases.filter((item) => item.figures.includes("all")).length;
  $("shown").value = `${listed.length} of ${cases} shown`;
  drawScope(show, found);

  const left = history.state; // How this view was left, if it has been here before.
  const notable = (item) => !item.figures.includes("passed") || item.figures.includes("split");
  const atFirst = listed.some(isWanted)
    ? isWanted
    : (item, at) => at < OPEN_AT_FIRST && notable(item);
  drawMore(left?.rows || ROWS_AT_ONCE, left ? (_, at) => left.open.includes(at) : atFirst);
  const top = $("browse").offsetTop;
  if (left) scrollTo(0, left.scroll);
  else if (view.has("case")) showList();
  else scrollTo(0, Math.min(scrollY, top));
}

/** Says what narrows the list, and offers the search's matches that a filter hides. */
function drawScope(show, found) {
  const hidden = view.get("q") ? found.length - listed.length : 0;
  const scope = [scopeOf(show), view.get("tag") && `Tagged ${view.get("tag")}.`].filter(Boolean);
  const link = (to, words) => h("a", { href: linkTo(to) }, words);
  if (show && hidden > 0) {
    const outside = `${plural(hidden, listed.length ? "more case" : "case")} outside this filter`;
    fill($("narrowed"), `${scope.join(" ")} `, link({ q: view.get("q") }, `Show ${outside}`));
  } else {
    const words = listed.length ? scope.join(" ") : "No case matches.";
    fill($("narrowed"), words && [`${words} `, link({ show: "all" }, "Show every case")]);
  }
  $("narrowed").hidden = !$("narrowed").hasChildNodes();
}

function scopeOf(show) {
  if (!show) return "One case.";
  const metric = show.match(/^(\w+):(.*)$/s);
  if (metric) return `${metric[2]}: ${metric[1].replace("error", "no verdict")}.`;
  const chosen = $("figures").querySelector("[aria-pressed=true] span") ?? $("views").selectedOptions[0];
  return show !== "all" && `${chosen.textContent}.`;
}

function drawMore(count = ROWS_AT_ONCE, isOpen = () => false) {
  const drawn = $("list").children.length;
  listed.slice(drawn, drawn + count).forEach((item, at) => {
    $("list").append(caseRow(item, "details.case", isOpen(item, at)));
  });
  $("more").hidden = $("list").children.length === listed.length;
}

/** Whatever leads to some cases also brings them into sight. */
function showList() {
  const output = [...$("list").querySelectorAll(".part")].findLast((row) => isWanted(row.item));
  if (output) output.scrollIntoView();
  else scrollTo(0, $("browse").offsetTop);
  (output ?? $("list")).querySelector("summary")?.focus({ preventScroll: true });
}

function remember() {
  clearTimeout(remembering);
  if (inQueue()) return;
  const rows = [...$("list").children];
  const open = rows.flatMap((row, at) => (row.open ? at : []));
  history.replaceState({ rows: rows.length, open, scroll: scrollY }, "");
}

function rememberSoon() {
  clearTimeout(remembering);
  remembering = setTimeout(remember, 150);
}

/** Opens the next case, or the next output within one, and closes what it leaves. */
function stepInList(step) {
  if (current?.closest(".case") === $("list").lastElementChild) drawMore();
  const rows = [...$("list").querySelectorAll(".holder")].filter((row) => row.checkVisibility());
  const top = Math.max(0, $("controls").getBoundingClientRect().bottom);
  const inSight = (row) => {
    const box = row.getBoundingClientRect();
    return box.bottom > top && box.top < innerHeight;
  };
  // After a scroll, it starts again from what is on the screen.
  const here = current && inSight(current) ? current : null;
  const there = here ? rows[rows.indexOf(here) + step] : (rows.find(inSight) ?? rows[0]);
  if (!there) return;
  for (const row of [here, here?.closest(".case")])
    if (row && !row.contains(there)) row.open = false;
  if (!there.open) there.firstChild.click();
  there.firstChild.focus({ preventScroll: true });
  there.scrollIntoView();
}

$("search").addEventListener("input", () => {
  go(filters({ q: $("search").value }), view.has("q") ? "replace" : "push");
  if ($("list").getBoundingClientRect().top > innerHeight / 2) scrollTo(0, $("browse").offsetTop);
});
$("search").addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault(); // Or it would close the row that takes the focus.
  showList();
});
$("tag").addEventListener("input", () => go(filters({ tag: $("tag").value })));
$("views").addEventListener("input", () => go(filters({ show: $("views").value })));
$("figures").addEventListener("click", (event) => {
  const figure = event.target.closest("button");
  if (!figure) return;
  go(filters({ show: figure.value === view.get("show") ? null : figure.value }));
  $("figures").scrollIntoView();
});
$("more").addEventListener("click", () => drawMore());
$("list").addEventListener("toggle", rememberSoon, true);
$("list").addEventListener("focusin", (event) => (current = event.target.closest(".holder")));
document.addEventListener("view", () => {
  clearTimeout(remembering);
  drawList();
});
document.addEventListener("leaving", remember);
document.addEventListener("labels", () => inQueue() || drawFigures());
addEventListener("scroll", rememberSoon);
new IntersectionObserver(([more]) => more.isIntersecting && drawMore(), {
  rootMargin: "600px",
}).observe($("more"));
history.scrollRestoration = "manual";
