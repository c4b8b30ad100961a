// The list of cases, with its search and filters. Rows are drawn only as the reader scrolls to
// them.
//
// These parameters in the address choose the cases: "q" is the search, "tag" a topic, "show" a
// filter such as "failed", and "case" the id of a single case. The "figures" are the counts above
// the list, one for each filter, and each case's `figures` name the filters that include it.

const ROWS_DRAWN_AT_ONCE = 100;
const ROWS_OPEN_AT_FIRST = 3;
const SAVE_POSITION_DELAY_MS = 150;
const QUOTATION_MARK = /["“”„«»]/g;

/** The cases that the current view lists, whether their rows have been drawn or not. */
let listedCases = [];
/** The row from which the keys J and K step. */
let focusedRow = null;
let savePositionTimer;

// Searching.

/** Returns a text in a form in which letter case and accents make no difference. */
function foldForSearch(text) {
  const upperCase = text.normalize("NFKD").toLowerCase().toUpperCase();
  return upperCase.normalize("NFKD").replace(/[\u0300-\u036f]/g, "");
}

function withSingleSpaces(text) {
  return text.replace(/\s+/g, " ");
}

/** Splits a query into its words and its quoted phrases. A quote left open runs to the end. */
function termsOf(query) {
  const pieces = withSingleSpaces(foldForSearch(query)).split(QUOTATION_MARK);
  const terms = pieces.flatMap((piece, index) => {
    const isQuoted = index % 2 === 1;
    return isQuoted ? piece.trim() : piece.split(" ");
  });
  return terms.filter(Boolean);
}

/** Reads a whole query as one id, which may stand in quotes. */
function queryAsId(query) {
  const folded = foldForSearch(query).trim();
  return folded.replace(/^["“„«](.*)["”“»]$/s, "$1");
}

/** Returns the item's id and name, and the id of each of its checks. */
function idsOf(item) {
  const checkIds = seriesOf(item).map((series) => series.id ?? "");
  return [item.id ?? "", nameOf(item), ...checkIds];
}

/** Returns the item's other texts that a search looks in, as nested arrays. */
function searchableTextsOf(item) {
  return [
    item.error,
    item.test,
    item.notes,
    item.tags,
    item.texts?.map(([, text]) => text),
    item.series?.map((series) => [
      series.name,
      series.note,
      series.votes?.map((vote) => [vote.judge, vote.reason, vote.error]),
    ]),
  ];
}

/** Returns the folded `ids` and `text` of an item and its parts. They are cached on the item. */
function searchIndexOf(item) {
  if (!item.searchIndex) {
    const parts = withParts(item);
    const ids = parts.flatMap(idsOf).map(foldForSearch);
    // A NUL between the texts keeps a phrase from matching across two of them.
    const texts = parts.map(searchableTextsOf).flat(Infinity).join("\0");
    const text = withSingleSpaces([...ids, foldForSearch(texts)].join("\0"));
    item.searchIndex = { ids, text };
  }
  return item.searchIndex;
}

/** Returns whether the address or the search has the whole id of this item, or of a part of it. */
function isRequested(item) {
  const id = view.has("case") ? foldForSearch(view.get("case")).trim() : queryAsId(currentQuery());
  return id !== "" && searchIndexOf(item).ids.includes(id);
}

function currentQuery() {
  return view.get("q") ?? "";
}

/** Returns the cases that have every term of the query, with the best matches of an id first. */
function search(query) {
  const terms = termsOf(query);
  if (terms.length === 0) return data.cases;
  const wantedId = queryAsId(query);
  const withExactId = [];
  const withSameFoldedId = [];
  const withPartOfId = [];
  const others = [];
  for (const item of data.cases) {
    const { ids, text } = searchIndexOf(item);
    if (!terms.every((term) => text.includes(term))) continue;
    if (item.id === query.trim()) withExactId.push(item);
    else if (ids.includes(wantedId)) withSameFoldedId.push(item);
    else if (ids.some((id) => id.includes(wantedId))) withPartOfId.push(item);
    else others.push(item);
  }
  return [...withExactId, ...withSameFoldedId, ...withPartOfId, ...others];
}

// Filtering.

/** Returns the filters that include the case. Python gives all but "labelled", which can change. */
function filtersIncluding(item) {
  const hasLabel = !labels.isEmpty() && isLabelled(item);
  return hasLabel ? [...item.figures, "labelled"] : item.figures;
}

/** Returns those of the cases that have the chosen tag, or all of them if none is chosen. */
function withChosenTag(cases) {
  const tag = view.get("tag");
  return tag ? cases.filter((item) => item.tags?.includes(tag)) : cases;
}

/** Returns the parameters of the current list with some changed. An empty value removes one. */
function listViewWith(changes) {
  const parameters = { show: view.get("show"), tag: view.get("tag"), q: view.get("q"), ...changes };
  return Object.entries(parameters).filter(([, value]) => value);
}

// Drawing.

function drawList() {
  focusedRow = null;
  setChildren(byId("list"));
  if (isInQueue()) return;

  const matches = search(currentQuery());
  const candidates = withChosenTag(matches);
  // The filter is null when the view is of a single case.
  const filter = view.has("case") ? null : (view.get("show") ?? "all");
  if (filter) listedCases = candidates.filter((item) => filtersIncluding(item).includes(filter));
  else listedCases = candidates.filter(isRequested);

  drawFigures(candidates);
  drawControls(filter);
  drawFilterNote(filter, matches);
  if (history.state) restoreRows(history.state);
  else drawFirstRows();
}

/** Counts each filter among the `candidates`, so that choosing a figure lists that many rows. */
function drawFigures(candidates) {
  const counts = new Map();
  for (const filter of candidates.flatMap(filtersIncluding)) {
    counts.set(filter, (counts.get(filter) ?? 0) + 1);
  }
  for (const figure of document.querySelectorAll("[data-count]")) {
    const filter = figure.dataset.count;
    figure.textContent = counts.get(filter) ?? 0;
    if (figure.href) figure.href = linkTo(listViewWith({ show: filter }));
  }
}

/** Makes the search box, the menus and the figures' buttons agree with the address. */
function drawControls(filter) {
  if (byId("search").value !== currentQuery()) byId("search").value = currentQuery();
  byId("tag").value = view.get("tag") ?? "";
  for (const figure of byId("figures").children) figure.ariaPressed = figure.value === filter;
  byId("views").value = filter;
  if (!byId("views").value) byId("views").value = "all"; // The menu has only some of the filters.
  const total = data.cases.filter((item) => item.figures.includes("all")).length;
  byId("shown").value = `${listedCases.length} of ${total} shown`;
}

/** Says what narrows the list, and links to the `matches` of the search that a filter hides. */
function drawFilterNote(filter, matches) {
  const note = byId("narrowed");
  const link = (parameters, text) => element("a", { href: linkTo(parameters) }, text);
  const tagSentence = view.get("tag") ? `Tagged ${view.get("tag")}.` : "";
  const description = [describeFilter(filter), tagSentence].filter(Boolean).join(" ");
  const hiddenCount = currentQuery() ? matches.length - listedCases.length : 0;

  if (filter && hiddenCount > 0) {
    const hidden = plural(hiddenCount, listedCases.length > 0 ? "more case" : "case");
    const showHidden = link({ q: currentQuery() }, `Show ${hidden} outside this filter`);
    setChildren(note, `${description} `, showHidden);
  } else {
    const text = listedCases.length > 0 ? description : "No case matches.";
    setChildren(note, text && [`${text} `, link({ show: "all" }, "Show every case")]);
  }
  note.hidden = !note.hasChildNodes();
}

function describeFilter(filter) {
  if (!filter) return "One case.";
  if (filter === "all") return "";
  // A filter on one metric has a name such as "failed:Tone".
  const onMetric = filter.match(/^(?<status>\w+):(?<metric>.*)$/s)?.groups;
  if (onMetric) return `${onMetric.metric}: ${onMetric.status.replace("error", "no verdict")}.`;
  const pressedFigure = byId("figures").querySelector("[aria-pressed=true] span");
  const control = pressedFigure ?? byId("views").selectedOptions[0];
  return `${control.textContent}.`;
}

/** Opens the case that was asked for, or else those of the first few that need attention. */
function drawFirstRows() {
  const needsAttention = (item) =>
    !item.figures.includes("passed") || item.figures.includes("split");
  const isEarlyAndNotable = (item, index) => index < ROWS_OPEN_AT_FIRST && needsAttention(item);
  drawMoreRows(ROWS_DRAWN_AT_ONCE, listedCases.some(isRequested) ? isRequested : isEarlyAndNotable);
  if (view.has("case")) scrollToList();
  else scrollTo(0, Math.min(scrollY, byId("browse").offsetTop));
}

/** Draws the list as the reader left it, after Back or a reload. See `savePosition`. */
function restoreRows({ rows, open, scroll }) {
  drawMoreRows(rows || ROWS_DRAWN_AT_ONCE, (item, index) => open.includes(index));
  scrollTo(0, scroll);
}

function drawMoreRows(count = ROWS_DRAWN_AT_ONCE, shouldOpen = (item, index) => false) {
  const list = byId("list");
  const drawn = list.children.length;
  for (const [index, item] of listedCases.slice(drawn, drawn + count).entries()) {
    list.append(caseRow(item, "details.case", shouldOpen(item, index)));
  }
  byId("more").hidden = list.children.length === listedCases.length;
}

// Moving about.

/** Brings the list into sight, or the output that was asked for, and gives it the focus. */
function scrollToList() {
  const partRows = [...byId("list").querySelectorAll(".part")];
  const requestedRow = partRows.findLast((row) => isRequested(row.item));
  if (requestedRow) requestedRow.scrollIntoView();
  else scrollTo(0, byId("browse").offsetTop);
  const container = requestedRow ?? byId("list");
  container.querySelector("summary")?.focus({ preventScroll: true });
}

/** Saves, in the browser's history, how many rows are drawn, which are open, and the scrolling. */
function savePosition() {
  clearTimeout(savePositionTimer);
  if (isInQueue()) return;
  const rows = [...byId("list").children];
  const open = [...rows.keys()].filter((index) => rows[index].open);
  history.replaceState({ rows: rows.length, open, scroll: scrollY }, "");
}

function savePositionSoon() {
  clearTimeout(savePositionTimer);
  savePositionTimer = setTimeout(savePosition, SAVE_POSITION_DELAY_MS);
}

/** Handles the keys J and K: opens the next or previous case or output, and closes the one left. */
function stepInList(step) {
  if (focusedRow?.closest(".case") === byId("list").lastElementChild) drawMoreRows();
  const rows = [...byId("list").querySelectorAll(".holder")].filter((row) => row.checkVisibility());
  const belowControls = Math.max(0, byId("controls").getBoundingClientRect().bottom);
  const isInSight = (row) => {
    const { top, bottom } = row.getBoundingClientRect();
    return bottom > belowControls && top < innerHeight;
  };

  // If the reader has scrolled away from the focused row, start again from what is on the screen.
  const origin = focusedRow && isInSight(focusedRow) ? focusedRow : null;
  const target = origin ? rows[rows.indexOf(origin) + step] : (rows.find(isInSight) ?? rows[0]);
  if (!target) return;
  if (origin) {
    for (const row of [origin, origin.closest(".case")]) {
      if (!row.contains(target)) row.open = false;
    }
  }
  const summary = target.firstChild;
  if (!target.open) summary.click();
  summary.focus({ preventScroll: true });
  target.scrollIntoView();
}

byId("search").addEventListener("input", () => {
  const parameters = listViewWith({ q: byId("search").value });
  // A search adds one step to the history, and not one for each letter.
  if (view.has("q")) replaceView(parameters);
  else pushView(parameters);
  const isListLowOnScreen = byId("list").getBoundingClientRect().top > innerHeight / 2;
  if (isListLowOnScreen) scrollTo(0, byId("browse").offsetTop);
});
byId("search").addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault(); // Otherwise the key would close the row that takes the focus.
  scrollToList();
});
byId("tag").addEventListener("input", () => pushView(listViewWith({ tag: byId("tag").value })));
byId("views").addEventListener("input", () =>
  pushView(listViewWith({ show: byId("views").value })),
);
byId("figures").addEventListener("click", (event) => {
  const figure = event.target.closest("button");
  if (!figure) return;
  const wasChosen = figure.value === view.get("show");
  pushView(listViewWith({ show: wasChosen ? null : figure.value }));
  byId("figures").scrollIntoView();
});
byId("more").addEventListener("click", () => drawMoreRows());
byId("list").addEventListener("toggle", savePositionSoon, { capture: true }); // It does not bubble.
byId("list").addEventListener("focusin", (event) => {
  focusedRow = event.target.closest(".holder");
});
document.addEventListener("viewchange", () => {
  clearTimeout(savePositionTimer);
  drawList();
});
document.addEventListener("viewleave", savePosition);
document.addEventListener("labelschange", () => {
  if (!isInQueue()) drawFigures(withChosenTag(search(currentQuery())));
});
addEventListener("scroll", savePositionSoon);
history.scrollRestoration = "manual";

const endOfListObserver = new IntersectionObserver(
  ([moreButton]) => {
    if (moreButton.isIntersecting) drawMoreRows();
  },
  { rootMargin: "600px" },
);
endOfListObserver.observe(byId("more"));
