// The page that compares two judges. It lists each output on which they differ, with both verdicts.
//
// On this page, an output's metrics that are not being compared are marked as advisory.

const OUTPUTS_DRAWN_AT_ONCE = 50;

function bothVerdicts(output) {
  const verdicts = output.judges.map((judge) =>
    element(
      "div.judge",
      {},
      element("p", {}, element("b", {}, `${judge.title} judge: `), statusBadge(judge.status)),
      evidence(judge, { withForms: false }),
    ),
  );
  return [element("div.pair", {}, verdicts), otherPeoplesLabels(output)];
}

/** Returns the output's forms. If it has other metrics too, each compared metric gets its own. */
function formsForComparedMetrics(output) {
  const compared = decidingSeriesOf(output);
  if (compared.length === output.series.length) return labelForm(output);
  return compared.map((series) => labelForm(output, series));
}

function judgesCard(output, isBlind) {
  const forms = formsForComparedMetrics(output);
  const drawVerdicts = () => bothVerdicts(output);
  return element(
    "article.case.holder",
    { tabindex: -1 },
    element("h2", {}, element("code", {}, nameOf(output)), " ", !isBlind && labelTag(output)),
    textsShownToJudge({ ...output, series: decidingSeriesOf(output) }),
    isBlind
      ? [labellingInstructions(output), forms, revealedOnceLabelled(output.key, drawVerdicts)]
      : [drawVerdicts(), forms],
  );
}

function drawMoreDisagreements() {
  const keys = data.queues.differing;
  const list = byId("differing");
  const drawn = list.children.length;
  for (const key of keys.slice(drawn, drawn + OUTPUTS_DRAWN_AT_ONCE)) {
    const [output] = OUTPUTS_BY_QUEUE_KEY.get(key);
    list.append(judgesCard(output, false));
  }
  byId("more").hidden = list.children.length === keys.length;
}

byId("more").addEventListener("click", drawMoreDisagreements);
document.addEventListener("viewchange", drawMoreDisagreements, { once: true });
