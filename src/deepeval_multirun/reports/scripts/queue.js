// Labelling one output after another.

const QUEUES = {
  split: { name: "Split votes" },
  failed: { name: "Failures" },
  spot: { name: "Spot check", blind: true },
  next: { name: "Most useful next", blind: true },
};

const inQueue = () => Object.hasOwn(QUEUES, view.get("review"));
const queueKeys = () => data.queues[view.get("review")];
const isOpen = (key) => personsVerdict(outputs.get(key)) === undefined;
/** The first that has no label, unless the address names one. */
const queuePlace = () =>
  queueKeys().includes(view.get("at")) ? view.get("at") : queueKeys().find(isOpen);

function drawQueueLinks() {
  const links = Object.entries(QUEUES).map(([review, { name }]) => {
    const keys = data.queues[review];
    const left =
      review === "spot"
        ? ""
        : ` (${labels.all.length ? keys.filter(isOpen).length : keys.length} left)`;
    const current = view.get("review") === review && { "aria-current": "page" };
    return keys.length > 0 && h("a.button", { href: linkTo({ review }), ...current }, name + left);
  });
  fill($("queues"), links.some(Boolean) && h("b", {}, "Label:"), links);
}

function drawQueue() {
  const { name, blind } = QUEUES[view.get("review")];
  const [keys, key] = [queueKeys(), queuePlace()];
  const back = h("a.button", { href: "#" }, "Back to the list");
  if (!key) {
    const done = `${name}: every one has a label. Export them, and give the file to calibrate or pytest.`;
    return fill($("queue"), h("p.steps", {}, h("b", {}, done), back));
  }
  if (view.get("at") !== key) return go({ review: view.get("review"), at: key }, "replace");
  const output = outputs.get(key);
  const hidden = blind && isOpen(key);
  const metrics = (output.series ?? []).map((series) => series.name).join(", ");
  fill(
    $("queue"),
    h(
      "p.steps",
      {},
      h("b", {}, `${name}: ${keys.indexOf(key) + 1} of ${keys.length}`),
      h("button", { onclick: () => stepInQueue(-1) }, "Previous"),
      h("button", { onclick: () => stepInQueue(1) }, "Skip"),
      back,
    ),
    h(
      "article.case",
      {},
      h("h2", {}, !hidden && badge(output.status), " ", h("code", {}, nameOf(output))),
      shownToJudge(output),
      hidden
        ? h("p.quiet", {}, `Judge it on: ${metrics}. The verdict is hidden until you do.`)
        : evidence(output),
      labelForm(output),
    ),
    h(
      "p.quiet",
      {},
      "Keys: P passes, F fails, N writes a note, Esc leaves it, J skips, K goes back.",
    ),
  );
  $("queue").focus({ preventScroll: true });
}

function stepInQueue(step) {
  const at = queueKeys()[queueKeys().indexOf(queuePlace()) + step];
  if (at) go({ review: view.get("review"), at }, "replace");
}

/** Tells the verdict of the output that was just labelled, and goes to the next that has none. */
function moveOn() {
  const [review, keys, key] = [view.get("review"), queueKeys(), queuePlace()];
  const output = outputs.get(key);
  const at = keys.slice(keys.indexOf(key)).find(isOpen);
  const warning = $("message").className === "error" && $("message").firstChild;
  go({ review, ...(at && { at }) }, "replace");
  say(
    warning ? "error" : "",
    warning && [warning, " "],
    `You ${labels.of(output).passed ? "passed" : "failed"} `,
    h("a", { href: linkTo({ review, at: key }) }, nameOf(output)),
    ". The judge: ",
    badge(output.status),
    ` (${output.counts})`,
  );
}
