// The page that compares two judges: each output on which they differ, with both verdicts.

const OUTPUTS_AT_ONCE = 50;

const comparedOf = (output) => output.series.filter((series) => !series.advisory);

function bothVerdicts(output) {
  const verdict = (judge) =>
    h(
      "div.judge",
      {},
      h("p", {}, h("b", {}, `${judge.title} judge: `), badge(judge.status)),
      evidence(judge, { forms: false }),
    );
  return [h("div.pair", {}, output.judges.map(verdict)), othersLabels(output)];
}

/** Where the output has other metrics too, a label must speak of the compared ones alone. */
function formsForCompared(output) {
  const compared = comparedOf(output);
  if (compared.length === output.series.length) return labelForm(output);
  return compared.map((series) => labelForm(output, series));
}

function judgesCard(output, blind) {
  return h(
    "article.case.holder",
    { tabindex: -1 },
    h("h2", {}, h("code", {}, nameOf(output)), " ", !blind && labelTag(output)),
    shownToJudge({ ...output, series: comparedOf(output) }),
    blind
      ? [
          askedOf(output),
          formsForCompared(output),
          onceLabelled(output.key, () => bothVerdicts(output)),
        ]
      : [bothVerdicts(output), formsForCompared(output)],
  );
}

function drawMoreDiffering() {
  const keys = data.queues.differing;
  const drawn = $("differing").children.length;
  const next = keys.slice(drawn, drawn + OUTPUTS_AT_ONCE);
  $("differing").append(...next.map((key) => judgesCard(entries.get(key)[0], false)));
  $("more").hidden = drawn + next.length === keys.length;
}

$("more").addEventListener("click", drawMoreDiffering);
document.addEventListener("view", drawMoreDiffering, { once: true });
