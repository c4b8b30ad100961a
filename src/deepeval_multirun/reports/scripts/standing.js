// Matches rows of the log to the outputs on this page, by the rules of analysis/label_matching.py.
//
// A label follows its output's fingerprint, so it survives when its case gets another id. That can
// leave several of one person's rows on one output, and this file decides which of them count.

/** The fingerprints of the outputs that more than one case gave. */
const SHARED_FINGERPRINTS = new Set(data.sharedFingerprints);

/** Matches the numbers in an id that shift when a case is added, as in "[golden3]" and "#2". */
const NUMBERS_THAT_SHIFT = /(?<=[A-Za-z_])\d+(?=[-\]])|#[1-9]\d*(?=$| \(repeat )/g;

/** How far a row's id is from the id that its output has now. */
const ID_DISTANCE = { same: 0, numbersShifted: 1, fileMoved: 2, unrelated: 3 };

/** Several assertions can judge one output. The page then has it several times, under one key. */
const OUTPUTS_BY_LOOKUP_KEY = Map.groupBy(OUTPUTS, (output) => lookupKeysOf(output)[0]);

function seriesOf(output) {
  return output.series ?? [];
}

/** Returns the series that have a say in the output's verdict. */
function decidingSeriesOf(output) {
  return seriesOf(output).filter((series) => !series.advisory);
}

function metricsOf(output) {
  return seriesOf(output).map((series) => series.metric);
}

/** Returns each `metric` that a label on this output can have, where "" is the whole output. */
function labelTargetsOf(output) {
  return ["", ...metricsOf(output)];
}

/** Returns the key by which a row is found: its fingerprint, with its id if that is not enough. */
function lookupKeyOf({ id, fingerprint }) {
  if (fingerprint && !SHARED_FINGERPRINTS.has(fingerprint)) return fingerprint;
  return `${fingerprint} ${normalIdOf({ id, fingerprint })}`;
}

/**
 * Returns the keys of an output's rows: first for those with a fingerprint, then for the others.
 */
function lookupKeysOf({ id, fingerprint = "" }) {
  const keys = [lookupKeyOf({ id, fingerprint }), lookupKeyOf({ id, fingerprint: "" })];
  return [...new Set(keys)];
}

/** Finds a series by its key, or by any spelling of its name that fits no other series. */
function seriesNamed(output, name) {
  const seriesSpelt = (spelling) =>
    seriesOf(output).find((series) => series.spellings.map(caseFolded).includes(spelling));
  const exactMatch = seriesSpelt(caseFolded(name.trim()));
  // `metricIdOf` drops the number from "Tone #2", which would then match another metric.
  if (exactMatch || name.includes("#")) return exactMatch;
  return seriesSpelt(metricIdOf(name));
}

/** Returns the series of `output` that a row is about. */
function seriesCoveredBy(row, output) {
  if (!row.metric && !row.judged_on) return seriesOf(output);
  const names = row.metric ? [row.metric] : row.judged_on.split(" | ");
  return names.map((name) => seriesNamed(output, name)).filter(Boolean);
}

/** Returns whether the metric's criteria have changed since the row was written. */
function hasLapsed(row, series) {
  return row.setup !== "" && !setupsOf(row).includes(series.setup);
}

/**
 * Returns whether a row is about some metric of this output, under that metric's current criteria.
 */
function fitsCriteria(row, output) {
  if (seriesOf(output).length === 0) return true;
  return seriesCoveredBy(row, output).some((series) => !hasLapsed(row, series));
}

function idDistance(row, output) {
  // A row with no fingerprint can only have been found by its id.
  if (!row.fingerprint) return ID_DISTANCE.same;
  const withoutNumbers = (id) => id.replace(NUMBERS_THAT_SHIFT, "");
  const withoutFile = (id) => withoutNumbers(id).split("::").slice(1).join("::");
  const match = (one, other) => one !== "" && one === other;
  const rowId = normalIdOf(row);
  const outputId = normalIdOf(output);
  if (match(rowId, outputId)) return ID_DISTANCE.same;
  if (match(withoutNumbers(rowId), withoutNumbers(outputId))) return ID_DISTANCE.numbersShifted;
  if (match(withoutFile(rowId), withoutFile(outputId))) return ID_DISTANCE.fileMoved;
  return ID_DISTANCE.unrelated;
}

/** Returns whether a row is about this `metric` of the output, where "" is the whole output. */
function isAboutMetric(row, output, metric) {
  if (metric !== "") return row.metric !== "" && seriesNamed(output, row.metric)?.metric === metric;
  if (row.metric) return false;
  return !row.judged_on || seriesCoveredBy(row, output).length > 0;
}

/** Returns everyone's rows on one `metric` of the output. `index` has the rows by lookup key. */
function rowsOn(output, metric, index) {
  const keys = lookupKeysOf(output);
  const assertions = OUTPUTS_BY_LOOKUP_KEY.get(keys[0]);
  const isForAnotherAssertion = (row) =>
    !fitsCriteria(row, output) && assertions.some((other) => fitsCriteria(row, other));
  return keys
    .flatMap((key) => index.get(key) ?? [])
    .filter((row) => isAboutMetric(row, output, metric) && !isForAnotherAssertion(row));
}

/**
 * Returns those of `rowsOn` that count: each person's latest, under the nearest id.
 *
 * A label that was given under the current criteria is preferred to any that has lapsed.
 */
function standingRowsOn(output, metric, index) {
  const rowsByPerson = Map.groupBy(rowsOn(output, metric, index), personOf);
  return [...rowsByPerson.values()].flatMap((rows) => {
    const fitting = rows.filter((row) => fitsCriteria(row, output));
    const latestFitting = latestRows(rowsWithNearestId(fitting, output));
    if (latestFitting.some(hasVerdict)) return latestFitting;
    return latestRows(rowsWithNearestId(rows, output));
  });
}

/** Leaves out the rows whose id is farther away than one that labels or clears the output. */
function rowsWithNearestId(rows, output) {
  const labelsAndClearings = rows.filter((row) => row.fingerprint && (hasVerdict(row) || row.at));
  // If there are none, this is Infinity and every row stays.
  const nearest = Math.min(...labelsAndClearings.map((row) => idDistance(row, output)));
  return rows.filter((row) => idDistance(row, output) <= nearest);
}

/**
 * Leaves out each row that has a later one with a metric in common.
 *
 * Only times count here, and not `arrival`. An export holds all these rows but not the order in
 * which they arrived, and Python must reach the same result from it.
 */
function latestRows(rows) {
  const hasLaterRival = (row) =>
    rows.some((other) => timeOf(other) > timeOf(row) && shareAMetric(other, row));
  return rows.filter((row) => !hasLaterRival(row));
}

/** Returns the standing rows of a log, without those that give way to others on an output here. */
function rowsInForce(log) {
  const standing = standingRows(log);
  const index = Map.groupBy(standing, lookupKeyOf);
  const onThisPage = new Set();
  const counting = new Set();
  for (const output of OUTPUTS) {
    for (const metric of labelTargetsOf(output)) {
      for (const row of rowsOn(output, metric, index)) onThisPage.add(row);
      for (const row of standingRowsOn(output, metric, index)) counting.add(row);
    }
  }
  return standing.filter((row) => counting.has(row) || !onThisPage.has(row));
}
