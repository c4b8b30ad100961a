// Draws one case: its row in the list, the texts that the judge was shown, and the votes.

const STATUS_TEXTS = {
  passed: "✓ Passed",
  failed: "✕ Failed",
  inconclusive: "? Inconclusive",
  error: "! No verdict",
  skipped: "– Skipped",
  allowed: "✕ Allowed to fail",
  broken: "✕ Broken",
  flaky: "~ Flaky",
  known: "✕ Known to fail",
};

/** A case's `figures` name the filters that include it. These filters also put a tag on its row. */
const TAGS_BY_FILTER = {
  fell: { tone: "failed", text: "turned to fail" },
  rose: { tone: "passed", text: "turned to pass" },
  mended: { tone: "passed", text: "was known to fail" },
  new: { tone: "doubtful", text: "new" },
  review: { tone: "doubtful", text: "low confidence" },
  settled: { tone: "person", text: "settled by a person" },
  within: { tone: "person", text: "outputs settled by a person" },
};

const LINES_SHOWN_AT_FIRST = 10;
const LONGEST_QUESTION_IN_A_ROW = 300;

function statusBadge(status) {
  return status ? element(`span.badge.${status}`, {}, STATUS_TEXTS[status]) : null;
}

/** Returns the collapsible row of a case or a part. Its body is drawn when it is first opened. */
function caseRow(item, selector, isOpen) {
  const summary = caseSummary(item);
  const row = element(`${selector}.holder`, {}, summary);
  const drawBody = () => {
    const hasBody = row.children.length > 1;
    // The body can take the focus, so that a click on its text makes this case's form active.
    if (!hasBody) row.append(element("div", { tabindex: -1 }, caseBody(item)));
  };
  summary.addEventListener("click", drawBody);
  row.addEventListener("toggle", drawBody);
  if (isOpen) drawBody();
  row.item = item;
  row.open = isOpen;
  return row;
}

function caseSummary(item) {
  const filterTags = (item.figures ?? [])
    .filter((filter) => Object.hasOwn(TAGS_BY_FILTER, filter))
    .map((filter) => TAGS_BY_FILTER[filter]);
  return element(
    "summary",
    {},
    statusBadge(item.status),
    element("code", {}, nameOf(item)),
    filterTags.map(({ tone, text }) => element(`span.tag.${tone}`, {}, text)),
    item.tags?.map((topic) => element("span.tag.topic", {}, topic)),
    labelTag(item),
    element("span.quiet.counts", {}, item.counts),
    item.figures && questionPreview(item), // Only a case has figures, and its parts have none.
  );
}

function questionPreview(item) {
  const texts = withParts(item).flatMap((part) => part.texts ?? []);
  const input = texts.find(([field]) => field === "input");
  if (!input) return null;
  const [, question] = input;
  return element("span.question", {}, question.slice(0, LONGEST_QUESTION_IN_A_ROW));
}

function caseBody(item) {
  const partRows = partRowsOf(item);
  const advice = adviceFor(item);
  const explanation = [item.why, item.error, advice].map(paragraph);
  return [
    (advice || item.why) && titledBox(item.status, STATUS_TEXTS[item.status], explanation),
    item.notes?.map((note) => element("p.quiet", {}, note)),
    textsShownToJudge(item),
    partRows.length > 0 && element("section", {}, partRows),
    evidence(item),
    element(
      "p.quiet",
      {},
      element("a", { href: linkTo({ case: item.id }) }, "Link to this case"),
      item.test && [" · From ", element("code", {}, item.test)],
    ),
    item.key && labelForm(item),
  ];
}

/**
 * Opens the part that a link or the search names, or else the one that shows why the case failed.
 */
function partRowsOf(item) {
  const parts = item.parts ?? [];
  const showsTheFailure = (part) => withParts(part).some(({ id }) => id === item.opens);
  const shouldOpen = parts.some(isRequested) ? isRequested : showsTheFailure;
  return parts.map((part) => caseRow(part, "details.part", shouldOpen(part)));
}

/** Returns what to do about a case that reached no verdict, or null for any other case. */
function adviceFor({ status, kind, stopped }) {
  if (status === "inconclusive") {
    const more = kind === "reruns" ? "runs with max_runs" : "samples with max_samples";
    return (
      "This is not a pass: the true rate may lie on either side of the threshold. " +
      `Allow more ${more}, lower the threshold, or improve the case.`
    );
  }
  if (status === "error" && stopped) {
    return (
      "The budget ran out or the judge stopped answering. Raise max_requests or max_cost, or " +
      "mend the judge's access, and run again."
    );
  }
  if (status === "error") {
    return (
      "Errors left too little to decide on, so this says nothing about the answer. Mend what " +
      "the error names, or raise max_retries if it comes and goes, and run again."
    );
  }
  return null;
}

/** Returns a box for each text of the case, such as its input and its output. */
function textsShownToJudge({ texts = [], series = [] }, outputTitle = "Output") {
  const boxes = texts.map(([field, text]) => {
    const title = field === "actual_output" ? outputTitle : titleOf(field);
    const tag = notGivenTag(field, series);
    return element(
      "div",
      {},
      element("h4", {}, title, tag && [" ", tag]),
      element("pre", {}, text),
    );
  });
  return element("div.pair", {}, boxes);
}

/** Returns a tag that names the metrics whose judge was not given this field, or null if none. */
function notGivenTag(field, allSeries) {
  const lacking = allSeries.filter(({ given }) => given && !given.includes(field));
  if (lacking.length === 0) return null;
  const names = lacking.length < allSeries.length ? lacking.map(nameOf).join(", ") : "the judge";
  return element("span.tag.error.withheld", {}, `not given to ${names}`);
}

function criteriaOf(series) {
  const criteria = data.criteria[series.criteria] ?? [];
  return criteria.map(([name, text]) =>
    element("div.criteria", {}, element("h4", {}, titleOf(name)), paragraph(text)),
  );
}

/** Returns the criteria by which a person is to judge an output, without the judge's verdict. */
function labellingInstructions(output) {
  const boxes = decidingSeriesOf(output).map((series) =>
    element("div", {}, element("h3", {}, `Judge it on: ${series.name}`), criteriaOf(series)),
  );
  return element("section.pair", {}, boxes);
}

/** Returns a section for each series of the item, followed by other people's labels. */
function evidence(item, { withForms = true, withCriteria = true } = {}) {
  const ordered = seriesOf(item).toSorted((one, other) => interestOf(other) - interestOf(one));
  // With a single metric, the form for the whole output is enough.
  const hasMetricForms = withForms && item.key && ordered.length > 1;
  const sections = ordered.map((series) =>
    element(
      "section",
      {},
      seriesHeading(series),
      element("p.quiet", {}, series.facts),
      withCriteria && criteriaOf(series),
      series.settled &&
        titledBox("person", "A person's decision. No judge was asked.", [paragraph(series.note)]),
      seriesPlot(series),
      votesBySide(series),
      hasMetricForms && labelForm(item, series),
    ),
  );
  return [sections, otherPeoplesLabels(item)];
}

/** Ranks a series that did not pass highest, and then one that passed against some of its votes. */
function interestOf({ status, votes = [] }) {
  if (status !== "passed") return 2;
  return votes.some((vote) => vote.passed === false) ? 1 : 0;
}

function seriesHeading(series) {
  const advisoryTag = series.advisory && element("span.tag", {}, "does not decide");
  return element("h3", {}, `${series.name} `, statusBadge(series.status), " ", advisoryTag);
}

function seriesPlot(series) {
  if (series.interval) return ratePlot(series);
  return series.votes?.some(hasScore) ? votesPlot(series) : null;
}

/**
 * Returns the votes in boxes: those that passed, failed, only gave a score, or ended in an error.
 */
function votesBySide({ votes = [], threshold }) {
  const worthShowing = votes.filter((vote) => vote.reason || vote.error || hasScore(vote));
  const votesByTone = Map.groupBy(worthShowing, (vote) => (vote.error ? "error" : toneOf(vote)));
  const box = (tone, title) => {
    if (!votesByTone.has(tone)) return null;
    const lines = votesByTone.get(tone).map((vote) => voteLine(vote, threshold));
    return titledBox(tone, title, lines);
  };
  return [
    element("div.pair", {}, box("passed", "● To pass"), box("failed", "✕ To fail")),
    box("unsided", "Scores"),
    box("error", "! Errors, not counted"),
  ];
}

function voteLine({ score, judge, reason, error, times }, threshold) {
  const judgeAndCount = [judge, times > 1 && `× ${times}`].filter(Boolean).join(" ");
  return element(
    "p.vote",
    {},
    score !== undefined && element("b", {}, `${scoreText(score, threshold)} `),
    judgeAndCount && element("small", {}, `${judgeAndCount} `),
    element("span", {}, error ?? reason),
  );
}

/** Returns a box in the colour of `tone`. It shows the first lines, and a button for the rest. */
function titledBox(tone, title, lines) {
  const firstLines = lines.slice(0, LINES_SHOWN_AT_FIRST);
  const otherLines = lines.slice(LINES_SHOWN_AT_FIRST);
  const onclick = (event) => event.target.replaceWith(element("div", {}, otherLines));
  return element(
    `div.side.${tone}`,
    {},
    element("h4", {}, title),
    firstLines,
    otherLines.length > 0 && element("button", { onclick }, `${otherLines.length} more`),
  );
}
