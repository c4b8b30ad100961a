// Labelling one output after another, or on the diff page one case's two outputs.

const QUEUES = {
  split: { name: "Split votes", counted: true },
  failed: { name: "Failures", counted: true },
  spot: { name: "Spot check", blind: true },
  next: { name: "Most useful next", blind: true, counted: true },
  pairs: { name: "Blind comparison", blind: true },
  differing: { name: "Disagreements", blind: true, counted: true },
};
const NEEDS_LABELS =
  "Which outputs are the most useful depends on the labels so far. Label some in Spot check, " +
  "export them, and build this page again with: deepeval-multirun report --labels labels.csv";

// An output that a case repeats is offered once, with the votes that calibration counts.
const entries = new Map(
  outputs.filter((item) => data.firsts?.[item.key] === item.id).map((item) => [item.key, [item]]),
);
for (const { pair, parts } of data.cases) if (pair) entries.set(pair, parts);

const inQueue = () => Object.hasOwn(data.queues, view.get("review"));
const queueKeys = () => data.queues[view.get("review")] ?? [];
const isOpen = (key) => entries.get(key).some((output) => personsVerdict(output) === undefined);
let cameUnlabelled;

function readerOfLabels() {
  if (data.queues.differing) return "compare-judges --labels";
  return data.queues.pairs ? "diff --labels" : "calibrate or pytest";
}

function drawQueueLinks() {
  const links = Object.entries(data.queues).map(([review, keys]) => {
    const { name, counted } = QUEUES[review];
    if (!(keys ?? data.queues.spot).length) return null;
    const link = h(keys ? "a.button" : "a.button.quiet", { href: linkTo({ review }) });
    const left = () => (counted ? ` (${keys.filter(isOpen).length} left)` : "");
    link.append(name);
    return following(
      link,
      () => (link.firstChild.data = name + (keys ? left() : " (needs labels)")),
    );
  });
  fill($("queues"), links.some(Boolean) && h("b", {}, "Label:"), links);
}

function drawQueue() {
  const review = view.get("review");
  const { name, blind } = QUEUES[review];
  const keys = queueKeys();
  const key = keys.includes(view.get("at")) ? view.get("at") : keys.find(isOpen);
  const top = (words) =>
    h("p.steps", {}, h("b", {}, words), h("a", { href: "#" }, "Leave the queue"));
  $("previous").disabled = key === keys[0];
  $("next").disabled = !key;
  if (!key) {
    const done = `Export them, and give the file to ${readerOfLabels()}.`;
    if (!data.queues[review]) return fill($("queue"), top(name), paragraph(NEEDS_LABELS));
    return fill($("queue"), top(`${name}: every one has a label`), paragraph(done));
  }
  if (view.get("at") !== key) return go({ review, at: key }, "replace");
  cameUnlabelled = isOpen(key);
  const place = `${name}: ${keys.indexOf(key) + 1} of ${keys.length}`;
  fill($("queue"), top(place), (review === "pairs" ? pairCard : outputCard)(key, blind));
  $("queue").querySelector(".holder").focus({ preventScroll: true });
}

/** What `draw` gives, from the moment that the entry has its labels. */
function onceLabelled(key, draw) {
  const holder = h("div.revealed", {});
  const waiting = h("p.quiet", {}, "The judge's verdict is hidden until you have given yours.");
  let shown;
  return following(holder, () => {
    if (shown === !isOpen(key)) return;
    shown = !isOpen(key);
    fill(holder, shown ? draw() : waiting);
  });
}

function outputCard(key, blind) {
  const [output] = entries.get(key);
  if (output.judges) return judgesCard(output, blind);
  const verdict = () => [
    h("p", {}, "The judge: ", badge(output.status)),
    evidence(output, { criteria: false }),
  ];
  return h(
    "article.case.holder",
    { tabindex: -1 },
    h("h2", {}, !blind && badge(output.status), " ", h("code", {}, nameOf(output))),
    shownToJudge(output),
    // The votes appear below the form, so that it stays under the pointer.
    blind
      ? [askedOf(output), labelForm(output), onceLabelled(key, verdict)]
      : [evidence(output), labelForm(output)],
  );
}

/** Only what the two runs have in common stands above them, so that nothing tells them apart. */
function pairCard(key) {
  const [one, other] = entries.get(key);
  const inBoth = ([field, text]) =>
    field !== "actual_output" &&
    [one, other].every(({ texts = [] }) => texts.some(([f, t]) => f === field && t === text));
  const texts = (output, wanted, title) =>
    shownToJudge({ ...output, texts: output.texts?.filter(wanted) }, title);
  const verdict = (output) => [
    h("p", {}, h("b", {}, `${output.run}. `), "The judge: ", badge(output.status)),
    evidence(output, { forms: false, criteria: false }),
  ];
  const card = (output, title) =>
    h(
      "section.holder",
      { tabindex: -1 },
      texts(output, (text) => !inBoth(text), title),
      labelForm({ ...output, name: nameOf(after) }, null, title),
      onceLabelled(key, () => verdict(output)),
    );
  const after = one.run === "After" ? one : other;
  const whatToJudge =
    after.series.filter((series) => !series.advisory).length > 1
      ? "For both outputs: each passes only if it meets all of these."
      : "For both outputs:";
  return h(
    "article.case",
    {},
    h("h2", {}, h("code", {}, nameOf(after))),
    texts(after, inBoth),
    h("div.asked-of-both", {}, h("p", {}, h("b", {}, whatToJudge)), askedOf(after)),
    h("div.pair", {}, card(one, "Output A"), card(other, "Output B")),
  );
}

/** Forward from one that had no label, it passes over those that have. */
function turnQueue(step) {
  const keys = queueKeys();
  const here = keys.includes(view.get("at")) ? keys.indexOf(view.get("at")) : keys.length;
  const at = step > 0 && cameUnlabelled ? keys.slice(here + 1).find(isOpen) : keys[here + step];
  if (at || step > 0) go({ review: view.get("review"), ...(at && { at }) }, "replace");
}

function stepInQueue(step) {
  const holders = [...$("queue").querySelectorAll(".holder")];
  const there = holders[holders.indexOf(aimed?.closest(".holder")) + step];
  if (there) there.focus();
  else turnQueue(step);
}

$("previous").addEventListener("click", () => turnQueue(-1));
$("next").addEventListener("click", () => turnQueue(1));
