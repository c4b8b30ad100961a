// Draws the votes' scores, and pass rates, against their threshold.

const MARK_WIDTH_PERCENT = 7; // This is a mark's share of a plot as narrow as a phone's.
const LEVEL_HEIGHT_PX = 15;
const MOST_LEVELS = 8;

/**
 * Formats a score with as many digits as it needs in order to stay on its side of the threshold.
 */
function scoreText(score, threshold) {
  const sideOf = (value) => Math.sign(value - threshold);
  for (let digits = 3; digits < 17; digits++) {
    const rounded = Number(score.toPrecision(digits));
    if (threshold === undefined || sideOf(rounded) === sideOf(score)) return String(rounded);
  }
  return String(score);
}

/** Returns the CSS class of a vote. A score that has no threshold is "unsided". */
function toneOf(vote) {
  if (vote.passed === true) return "passed";
  if (vote.passed === false) return "failed";
  return "unsided";
}

function hasScore(vote) {
  return vote.score !== undefined;
}

function votesPlot({ votes, threshold, margin }) {
  const scored = votes.filter(hasScore).sort((one, other) => one.score - other.score);
  const low = Math.min(0, threshold ?? 0, scored[0].score);
  const high = Math.max(1, threshold ?? 1, scored.at(-1).score);
  const percentOf = (score) => (100 * (score - low)) / (high - low);

  // The data has identical votes once, with their number in `times`.
  const allVotes = scored.flatMap((vote) => Array(vote.times).fill(vote));
  const { marks, levels } = stackedMarks(allVotes, threshold, percentOf);
  const omitted = allVotes.length - marks.length;
  const description = "Each vote's score against the threshold";
  return [
    plot(description, 8 + LEVEL_HEIGHT_PX * levels, String(low), String(high), [
      margin !== undefined &&
        cascadeBand(percentOf(threshold - margin), percentOf(threshold + margin)),
      threshold !== undefined && thresholdLine(percentOf(threshold), threshold),
      marks,
    ]),
    omitted > 0 &&
      element("p.quiet", {}, `${omitted} of the ${allVotes.length} votes do not fit in the plot.`),
  ];
}

/**
 * Returns the `marks` for votes that are sorted by score, and the number of `levels` that they
 * take.
 *
 * Each mark is on the lowest level where it touches no other. One that fits on no level is left
 * out.
 */
function stackedMarks(votes, threshold, percentOf) {
  const lastPositions = []; // This has the position of the rightmost mark on each level.
  const marks = [];
  for (const vote of votes) {
    const position = percentOf(vote.score);
    let level = lastPositions.findIndex((last) => position - last >= MARK_WIDTH_PERCENT);
    if (level < 0) level = lastPositions.length;
    if (level >= MOST_LEVELS) continue;
    lastPositions[level] = position;
    const style = { left: `${position}%`, bottom: `${2 + LEVEL_HEIGHT_PX * level}px` };
    const title = scoreText(vote.score, threshold);
    const symbol = vote.passed === false ? "✕" : "●";
    marks.push(element(`span.mark.${toneOf(vote)}`, { style, title }, symbol));
  }
  return { marks, levels: lastPositions.length };
}

/** Returns the band around the threshold in which a cascade's first judge does not decide alone. */
function cascadeBand(fromPercent, toPercent) {
  const left = Math.max(0, fromPercent);
  const width = Math.min(100, toPercent) - left;
  const style = { left: `${left}%`, width: `${width}%` };
  const title = "A first score here asks the others";
  return width > 0 ? element("span.near", { style, title }) : null;
}

function ratePlot({ interval: [low, high], rate, threshold, status }) {
  // Rounding removes the noise of floating point, as in 100 * 0.07.
  const percent = (fraction) => `${Number((100 * fraction).toPrecision(12))}%`;
  return plot("The interval of the true pass rate against the threshold", 24, "0%", "100%", [
    element(`span.span.${status}`, { style: { left: percent(low), width: percent(high - low) } }),
    rate !== undefined &&
      element(`span.mark.${status}`, { style: { left: percent(rate), bottom: "3px" } }, "●"),
    threshold > 0 && thresholdLine(100 * threshold, percent(threshold)),
  ]);
}

function thresholdLine(percent, value) {
  // Near an end of the plot the caption shifts inwards, so that it stays on the page.
  const style = { transform: `translateX(-${percent}%)` };
  const caption = element("small", { style }, `threshold ${value}`);
  return element("span.threshold", { style: { left: `${percent}%` } }, caption);
}

/** Returns a horizontal axis, with a text at each end and the `contents` drawn along it. */
function plot(description, heightPx, leftText, rightText, contents) {
  return element(
    "div.plot",
    { role: "img", "aria-label": description, style: { height: `${heightPx}px` } },
    element("small.end", { style: { left: "0%" } }, leftText),
    element("small.end", { style: { left: "100%" } }, rightText),
    contents,
  );
}
