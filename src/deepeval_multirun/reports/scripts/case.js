// One case: its row, what the judge was shown, and the votes.

const BADGES = {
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
const FLAGS = {
  fell: ["failed", "turned to fail"],
  rose: ["passed", "turned to pass"],
  mended: ["passed", "was known to fail"],
  new: ["doubtful", "new"],
  review: ["doubtful", "low confidence"],
  settled: ["person", "settled by a person"],
  within: ["person", "outputs settled by a person"],
};
const ADVICE = {
  inconclusive: ({ kind }) =>
    "This is not a pass: the true rate may lie on either side of the threshold. Allow more " +
    (kind === "reruns" ? "runs with max_runs" : "samples with max_samples") +
    ", lower the threshold, or improve the case.",
  error: ({ stopped }) =>
    stopped
      ? "The budget ran out or the judge stopped answering. Raise max_requests or max_cost, or " +
        "mend the judge's access, and run again."
      : "Errors left too little to decide on, so this says nothing about the answer. Mend what " +
        "the error names, or raise max_retries if it comes and goes, and run again.",
};
const VOTES_AT_FIRST = 10;

const badge = (status) => status && h(`span.badge.${status}`, {}, BADGES[status]);

/** Its body is drawn when it is first opened. */
function caseRow(item, selector, open) {
  const flags = (item.figures ?? [])
    .filter((name) => Object.hasOwn(FLAGS, name))
    .map((name) => FLAGS[name]);
  const input = within(item)
    .flatMap((each) => each.texts ?? [])
    .find(([field]) => field === "input");
  const summary = h(
    "summary",
    {},
    badge(item.status),
    h("code", {}, nameOf(item)),
    flags.map(([tone, words]) => h(`span.tag.${tone}`, {}, words)),
    item.tags?.map((tag) => h("span.tag.topic", {}, tag)),
    labelTag(item),
    h("span.quiet.counts", {}, item.counts),
    item.figures && input && h("span.question", {}, input[1].slice(0, 300)),
  );
  const row = h(`${selector}.holder`, {}, summary);
  // The body can take the focus, so that a click on its text chooses this case.
  const draw = () =>
    row.children.length === 1 && row.append(h("div", { tabindex: -1 }, caseBody(item)));
  summary.addEventListener("click", draw);
  row.addEventListener("toggle", draw);
  if (open) draw();
  return Object.assign(row, { item, open });
}

function caseBody(item) {
  // The output that a link names is opened, or else the one that shows why the case failed.
  const opens = item.parts?.some(isWanted)
    ? isWanted
    : (part) => within(part).some((each) => each.id === item.opens);
  const parts = (item.parts ?? []).map((part) => caseRow(part, "details.part", opens(part)));
  const advice = ADVICE[item.status]?.(item);
  return [
    (advice || item.why) &&
      side(item.status, BADGES[item.status], [item.why, item.error, advice].map(paragraph)),
    item.notes?.map((note) => h("p.quiet", {}, note)),
    shownToJudge(item),
    parts.length > 0 && h("section", {}, parts),
    evidence(item),
    h(
      "p.quiet",
      {},
      h("a", { href: linkTo({ case: item.id }) }, "Link to this case"),
      item.test && [" · From ", h("code", {}, item.test)],
    ),
    item.key && labelForm(item),
  ];
}

function shownToJudge({ texts = [], series = [] }, output = "Output") {
  const box = ([field, text]) => {
    const without = series.filter(({ given }) => given && !given.includes(field));
    const who = without.length < series.length ? without.map(nameOf).join(", ") : "the judge";
    const mark = without.length > 0 && h("span.tag.error.withheld", {}, `not given to ${who}`);
    const title = field === "actual_output" ? output : titleOf(field);
    return h("div", {}, h("h4", {}, title, mark && [" ", mark]), h("pre", {}, text));
  };
  return h("div.pair", {}, texts.map(box));
}

function criteriaOf(series) {
  const told = data.criteria[series.criteria] ?? [];
  return told.map(([name, text]) =>
    h("div.criteria", {}, h("h4", {}, titleOf(name)), paragraph(text)),
  );
}

/** What a person needs in order to answer the judge's question, without its answer. */
function askedOf({ series = [] }) {
  const deciding = series.filter((each) => !each.advisory);
  const asked = (each) => h("div", {}, h("h3", {}, `Judge it on: ${each.name}`), criteriaOf(each));
  return h("section.pair", {}, deciding.map(asked));
}

function evidence(item, { forms = true, criteria = true } = {}) {
  const interest = ({ status, votes = [] }) =>
    status !== "passed" ? 2 : Number(votes.some((vote) => vote.passed === false));
  const ordered = item.series?.toSorted((one, other) => interest(other) - interest(one));
  const sections = ordered?.map((series) =>
    h(
      "section",
      {},
      h(
        "h3",
        {},
        `${series.name} `,
        badge(series.status),
        " ",
        series.advisory && h("span.tag", {}, "does not decide"),
      ),
      h("p.quiet", {}, series.facts),
      criteria && criteriaOf(series),
      series.settled &&
        side("person", "A person's decision. No judge was asked.", [paragraph(series.note)]),
      series.interval && ratePlot(series),
      !series.interval &&
        series.votes?.some((vote) => vote.score !== undefined) &&
        votesPlot(series),
      votesBySide(series),
      forms && item.key && item.series.length > 1 && labelForm(item, series),
    ),
  );
  return [sections, othersLabels(item)];
}

function votesBySide({ votes = [], threshold }) {
  const told = votes.filter((vote) => vote.reason || vote.error || vote.score !== undefined);
  const of = (tone, title) => {
    const own = told.filter((vote) => (vote.error ? "error" : toneOf(vote)) === tone);
    return (
      own.length > 0 &&
      side(
        tone,
        title,
        own.map((vote) => voteLine(vote, threshold)),
      )
    );
  };
  return [
    h("div.pair", {}, of("passed", "● To pass"), of("failed", "✕ To fail")),
    of("unsided", "Scores"),
    of("error", "! Errors, not counted"),
  ];
}

function voteLine({ score, judge, reason, error, times }, threshold) {
  const who = [judge, times > 1 && `× ${times}`].filter(Boolean).join(" ");
  return h(
    "p.vote",
    {},
    score !== undefined && h("b", {}, `${scoreText(score, threshold)} `),
    who && h("small", {}, `${who} `),
    h("span", {}, error ?? reason),
  );
}

const paragraph = (text) => text && h("p", {}, text);

function side(tone, title, lines) {
  const rest = lines.slice(VOTES_AT_FIRST);
  const onclick = (event) => event.target.replaceWith(fill(h("div", {}), rest));
  const more = rest.length > 0 && h("button", { onclick }, `${rest.length} more`);
  return h(`div.side.${tone}`, {}, h("h4", {}, title), lines.slice(0, VOTES_AT_FIRST), more);
}
