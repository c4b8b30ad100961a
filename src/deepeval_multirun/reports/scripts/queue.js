// The queues, in which a person labels one output after another.
//
// `data.queues` has the keys of each queue's items. An item is one output or, on the diff page, the
// two outputs of one case. In the address, "review" names the queue and "at" the current item.

/** A blind queue hides the judge's verdict until the person has given theirs. */
const QUEUES = {
  split: { name: "Split votes", showsCount: true },
  failed: { name: "Failures", showsCount: true },
  spot: { name: "Spot check", isBlind: true },
  next: { name: "Most useful next", isBlind: true, showsCount: true },
  pairs: { name: "Blind comparison", isBlind: true },
  differing: { name: "Disagreements", isBlind: true, showsCount: true },
};

/**
 * "Most useful next" has null for its keys, and shows this, if the page was built without labels.
 */
const NEEDS_LABELS =
  "Which outputs are the most useful depends on the labels so far. Label some in Spot check, " +
  "export them, and build this page again with: deepeval-multirun report --labels labels.csv";

const OUTPUTS_BY_QUEUE_KEY = new Map();
for (const output of OUTPUTS) {
  // An output that a case repeats is offered once, with the votes that calibration counts.
  if (data.firsts?.[output.key] === output.id) OUTPUTS_BY_QUEUE_KEY.set(output.key, [output]);
}
for (const { pair, parts } of data.cases) {
  if (pair) OUTPUTS_BY_QUEUE_KEY.set(pair, parts);
}

/** Whether the current item still needed a label when the person came to it. */
let arrivedAtUnlabelledItem = false;

function isInQueue() {
  return Object.hasOwn(data.queues, view.get("review"));
}

function currentQueueKeys() {
  return data.queues[view.get("review")] ?? [];
}

function needsLabel(key) {
  return OUTPUTS_BY_QUEUE_KEY.get(key).some((output) => myVerdictOn(output) === null);
}

/** Returns the command that reads the labels from this kind of page. */
function commandForLabels() {
  if (data.queues.differing) return "compare-judges --labels";
  if (data.queues.pairs) return "diff --labels";
  return "calibrate or pytest";
}

function drawQueueLinks() {
  const links = [];
  for (const [review, keys] of Object.entries(data.queues)) {
    // A queue that needs labels is offered if the spot check has outputs with which to give some.
    const isOffered = (keys ?? data.queues.spot).length > 0;
    if (isOffered) links.push(queueLink(review, keys));
  }
  setChildren(byId("queues"), links.length > 0 && element("b", {}, "Label:"), links);
}

function queueLink(review, keys) {
  const { name, showsCount } = QUEUES[review];
  const text = document.createTextNode(name);
  const link = element(keys ? "a.button" : "a.button.quiet", { href: linkTo({ review }) }, text);
  return followingLabels(link, () => {
    if (!keys) text.data = `${name} (needs labels)`;
    else if (showsCount) text.data = `${name} (${keys.filter(needsLabel).length} left)`;
  });
}

/** Draws the item that the address names, or else the first that needs a label. */
function drawQueue() {
  const review = view.get("review");
  const { name, isBlind } = QUEUES[review];
  const keys = currentQueueKeys();
  const key = keys.includes(view.get("at")) ? view.get("at") : keys.find(needsLabel);
  byId("previous").disabled = key === keys[0];
  byId("next").disabled = !key;

  if (!data.queues[review]) {
    setChildren(byId("queue"), queueHeading(name), paragraph(NEEDS_LABELS));
  } else if (!key) {
    const advice = `Export them, and give the file to ${commandForLabels()}.`;
    setChildren(byId("queue"), queueHeading(`${name}: every one has a label`), paragraph(advice));
  } else if (view.get("at") !== key) {
    replaceView({ review, at: key }); // This puts the item in the address, and draws it.
  } else {
    arrivedAtUnlabelledItem = needsLabel(key);
    const heading = queueHeading(`${name}: ${keys.indexOf(key) + 1} of ${keys.length}`);
    const card = review === "pairs" ? pairCard(key) : outputCard(key, isBlind);
    setChildren(byId("queue"), heading, card);
    byId("queue").querySelector(".holder").focus({ preventScroll: true });
  }
}

function queueHeading(text) {
  const leave = element("a", { href: "#" }, "Leave the queue");
  return element("p.steps", {}, element("b", {}, text), leave);
}

/** Returns an element that shows what `draw` returns, but only while the item has its labels. */
function revealedOnceLabelled(key, draw) {
  const container = element("div.revealed", {});
  const notYet = element(
    "p.quiet",
    {},
    "The judge's verdict is hidden until you have given yours.",
  );
  let isRevealed = null;
  return followingLabels(container, () => {
    const shouldReveal = !needsLabel(key);
    if (shouldReveal === isRevealed) return;
    isRevealed = shouldReveal;
    setChildren(container, shouldReveal ? draw() : notYet);
  });
}

function outputCard(key, isBlind) {
  const [output] = OUTPUTS_BY_QUEUE_KEY.get(key);
  if (output.judges) return judgesCard(output, isBlind);
  const drawVerdict = () => [
    element("p", {}, "The judge: ", statusBadge(output.status)),
    evidence(output, { withCriteria: false }),
  ];
  const badge = isBlind ? null : statusBadge(output.status);
  return element(
    "article.case.holder",
    { tabindex: -1 },
    element("h2", {}, badge, " ", element("code", {}, nameOf(output))),
    textsShownToJudge(output),
    // The hidden votes appear below the form, so that the form stays under the pointer.
    isBlind
      ? [labellingInstructions(output), labelForm(output), revealedOnceLabelled(key, drawVerdict)]
      : [evidence(output), labelForm(output)],
  );
}

/**
 * Returns the card with a case's outputs from two runs, side by side and in shuffled order.
 *
 * Only what the runs have in common stands above the outputs, so that nothing shows which is which.
 */
function pairCard(key) {
  const [first, second] = OUTPUTS_BY_QUEUE_KEY.get(key);
  const after = first.run === "After" ? first : second;
  const isInBoth = ([field, text]) =>
    field !== "actual_output" && hasText(first, field, text) && hasText(second, field, text);

  function halfFor(output, title) {
    const ownTexts = output.texts?.filter((text) => !isInBoth(text));
    const drawVerdict = () => [
      element(
        "p",
        {},
        element("b", {}, `${output.run}. `),
        "The judge: ",
        statusBadge(output.status),
      ),
      evidence(output, { withForms: false, withCriteria: false }),
    ];
    return element(
      "section.holder",
      { tabindex: -1 },
      textsShownToJudge({ ...output, texts: ownTexts }, title),
      labelForm({ ...output, name: nameOf(after) }, null, title),
      revealedOnceLabelled(key, drawVerdict),
    );
  }

  const introduction =
    decidingSeriesOf(after).length > 1
      ? "For both outputs: each passes only if it meets all of these."
      : "For both outputs:";
  return element(
    "article.case",
    {},
    element("h2", {}, element("code", {}, nameOf(after))),
    textsShownToJudge({ ...after, texts: after.texts?.filter(isInBoth) }),
    element(
      "div.asked-of-both",
      {},
      element("p", {}, element("b", {}, introduction)),
      labellingInstructions(after),
    ),
    element("div.pair", {}, halfFor(first, "Output A"), halfFor(second, "Output B")),
  );
}

function hasText({ texts = [] }, field, text) {
  return texts.some(([ownField, ownText]) => ownField === field && ownText === text);
}

/**
 * Goes to the next item if `step` is 1, or to the previous one if it is -1.
 *
 * Going forward from an item that needed a label, it skips the items that have one.
 */
function goToAdjacentItem(step) {
  const review = view.get("review");
  const keys = currentQueueKeys();
  const index = keys.includes(view.get("at")) ? keys.indexOf(view.get("at")) : keys.length;
  const isForward = step > 0;
  const skipsLabelled = isForward && arrivedAtUnlabelledItem;
  const key = skipsLabelled ? keys.slice(index + 1).find(needsLabel) : keys[index + step];
  if (key) replaceView({ review, at: key });
  // Past the end, `drawQueue` finds an earlier item that needs a label, or says that none does.
  else if (isForward) replaceView({ review });
}

/** Handles the keys J and K, which visit both outputs of a pair before they leave it. */
function stepInQueue(step) {
  const holders = [...byId("queue").querySelectorAll(".holder")];
  const index = holders.indexOf(activeForm?.closest(".holder"));
  const target = holders[index + step];
  if (target) target.focus();
  else goToAdjacentItem(step);
}

byId("previous").addEventListener("click", () => goToAdjacentItem(-1));
byId("next").addEventListener("click", () => goToAdjacentItem(1));
