// Scores and rates, drawn against their threshold.

const MARK_WIDTH = 7; // In percent of the plot, as narrow as a phone makes it.
const TALLEST_STACK = 8;

/** With as many digits as it takes to stay on its own side of the threshold. */
function scoreText(score, threshold) {
  const side = (value) => Math.sign(value - threshold);
  for (let digits = 3; digits < 17; digits++) {
    const rounded = Number(score.toPrecision(digits));
    if (threshold === undefined || side(rounded) === side(score)) return String(rounded);
  }
  return String(score);
}

const toneOf = (vote) => ({ true: "passed", false: "failed" })[vote.passed] ?? "unsided";

function votesPlot({ votes, threshold, margin }) {
  const scored = votes.filter((vote) => vote.score !== undefined).sort((a, b) => a.score - b.score);
  const low = Math.min(0, threshold ?? 0, scored[0].score);
  const high = Math.max(1, threshold ?? 1, scored.at(-1).score);
  const x = (value) => (100 * (value - low)) / (high - low);
  const each = scored.flatMap((vote) => Array(vote.times).fill(vote));

  // A mark takes the lowest level on which it touches no other.
  const lastOnLevel = [];
  const marks = each.flatMap((vote) => {
    const free = lastOnLevel.findIndex((last) => x(vote.score) - last >= MARK_WIDTH);
    const level = free < 0 ? lastOnLevel.length : free;
    if (level >= TALLEST_STACK) return [];
    lastOnLevel[level] = x(vote.score);
    const style = { left: `${x(vote.score)}%`, bottom: `${2 + 15 * level}px` };
    const title = scoreText(vote.score, threshold);
    return h(`span.mark.${toneOf(vote)}`, { style, title }, vote.passed === false ? "✕" : "●");
  });
  const line = threshold !== undefined && thresholdLine(x(threshold), threshold);
  const [from, to] = [Math.max(0, x(threshold - margin)), Math.min(100, x(threshold + margin))];
  const style = { left: `${from}%`, width: `${to - from}%` };
  const near = to > from && h("span.near", { style, title: "A first score here asks the others" });
  const about = "Each vote's score against the threshold";
  const left = each.length - marks.length;
  return [
    plot(about, 8 + 15 * lastOnLevel.length, [String(low), String(high)], near, line, marks),
    left > 0 && h("p.quiet", {}, `${left} of the ${each.length} votes do not fit in the plot.`),
  ];
}

function ratePlot({ interval: [low, high], rate, threshold, status }) {
  const percent = (value) => `${Number((100 * value).toPrecision(12))}%`;
  return plot(
    "The interval of the true pass rate against the threshold",
    24,
    ["0%", "100%"],
    h(`span.span.${status}`, { style: { left: percent(low), width: percent(high - low) } }),
    rate !== undefined &&
      h(`span.mark.${status}`, { style: { left: percent(rate), bottom: "3px" } }, "●"),
    threshold > 0 && thresholdLine(100 * threshold, percent(threshold)),
  );
}

function thresholdLine(x, value) {
  // The caption leans inwards near an end, so that it stays on the page.
  const caption = h("small", { style: { transform: `translateX(-${x}%)` } }, `threshold ${value}`);
  return h("span.threshold", { style: { left: `${x}%` } }, caption);
}

function plot(about, height, ends, ...parts) {
  const axis = ends.map((end, at) => h("small.end", { style: { left: `${100 * at}%` } }, end));
  return h(
    "div.plot",
    { role: "img", "aria-label": about, style: { height: `${height}px` } },
    axis,
    parts,
  );
}
