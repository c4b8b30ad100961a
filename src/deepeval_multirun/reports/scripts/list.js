// The list of cases. Only the rows that have been scrolled to are drawn.

const ROWS_AT_ONCE = 100;
const OPEN_AT_FIRST = 3;
let listed = [];

/** So that case, accents and the way a letter is composed make no difference. */
function fold(text) {
  const bare = text.normalize("NFKD").toLowerCase().toUpperCase();
  return bare.normalize("NFKD").replace(/[\u0300-\u036f]/g, "");
}

/** Its own, and those that a baseline knows its metrics by. */
const idsOf = (item) => [
  item.id ?? "",
  nameOf(item),
  ...(item.series ?? []).map((each) => each.id ?? ""),
];
const isWanted = (item) => within(item).some((each) => idsOf(each).includes(view.get("case")));

function searchable(item) {
  const words = (each) => [
    each.error,
    each.test,
    each.notes,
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
      text: `${ids.join("\n")}\n${fold(within(item).map(words).flat(Infinity).join("\n"))}`,
    };
  }
  return item.search;
}

/** An exact id comes first, then ids that hold the query, then the rest. */
function search(query) {
  const whole = fold(query).trim();
  if (!whole) return data.cases;
  const words = whole.split(/\s+/);
  const ranks = [[], [], [], []];
  for (const item of data.cases) {
    const { ids, text } = searchable(item);
    if (!words.every((word) => text.includes(word))) continue;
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

function tagsOf(item) {
  const labelled = labels.all.length > 0 && within(item).some((each) => labelsOn(each).length);
  return labelled ? [...item.tags, "labelled"] : item.tags;
}

/** Each figure counts among the search's hits, so that it gives just that many rows. */
function drawFigures(hits = search(view.get("q") ?? "")) {
  const counts = new Map();
  for (const tag of hits.flatMap(tagsOf)) counts.set(tag, (counts.get(tag) ?? 0) + 1);
  for (const figure of document.querySelectorAll("[data-count]")) {
    figure.textContent = counts.get(figure.dataset.count) ?? 0;
    if (figure.href) figure.href = linkTo(withQuery({ show: figure.dataset.count }));
  }
}

const withQuery = (more) => ({ ...(view.get("q") && { q: view.get("q") }), ...more });

/** `place` is how the list was left: its number of rows, and which were open. */
function drawList(place) {
  const [query, tag] = [view.get("q") ?? "", view.has("case") ? null : (view.get("show") ?? "all")];
  const hits = search(query);
  listed = tag ? hits.filter((item) => tagsOf(item).includes(tag)) : hits.filter(isWanted);
  drawFigures(hits);
  if ($("search").value !== query) $("search").value = query;
  for (const radio of document.getElementsByName("show")) radio.checked = radio.value === tag;
  const cases = data.cases.filter((item) => item.tags.includes("all")).length;
  $("shown").value = `${listed.length} of ${cases} shown`;

  const metric = tag?.match(/^(\w+):(.*)$/s);
  const scope = tag
    ? metric && `${metric[2]}: ${metric[1].replace("error", "no verdict")}.`
    : "One case.";
  const narrowed = listed.length ? scope : "No case matches.";
  fill($("narrowed"), narrowed, " ", h("a", { href: "#" }, "Show every case")).hidden = !narrowed;

  const notable = (item) => !item.tags.includes("passed") || item.tags.includes("split");
  const atFirst = (item, at) => !tag || (at < OPEN_AT_FIRST && notable(item));
  fill($("list"));
  drawMore(place?.rows || ROWS_AT_ONCE, place ? (_, at) => place.open.includes(at) : atFirst);
}

function drawMore(count = ROWS_AT_ONCE, isOpen = () => false) {
  const drawn = $("list").children.length;
  listed.slice(drawn, drawn + count).forEach((item, at) => {
    $("list").append(caseRow(item, "details.case", isOpen(item, at)));
  });
  $("more").hidden = $("list").children.length === listed.length;
}

function listPlace() {
  const rows = [...$("list").children];
  return { rows: rows.length, open: rows.flatMap((row, at) => (row.open ? at : [])) };
}

/** Closes the case that has the focus, and opens its neighbour. */
function stepInList(step) {
  const here = document.activeElement.closest(".case");
  if (here === $("list").lastElementChild) drawMore();
  const rows = [...$("list").children];
  const there = rows[here ? rows.indexOf(here) + step : 0];
  if (!there) return;
  if (here) here.open = false;
  if (!there.open) there.firstChild.click();
  there.firstChild.focus({ preventScroll: true });
  there.scrollIntoView();
}
