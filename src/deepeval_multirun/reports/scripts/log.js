// Decides which rows in the log of labels stand. The rules are those of storage/labels.py.
//
// A row is never edited. Of one person's rows on one output and metric, the latest "stands" and
// replaces the others. A row has each column of the labels file as text, except that `passed`,
// which is true, false or null, takes the place of `label`.

const TIME = new RegExp(data.file.time, "i");

/** Matches the ending by which an id names one run or output of its case, such as " (run 2)". */
const RUN_OR_OUTPUT_SUFFIX = /(?: \((?:run |output )?[1-9]\d{0,8}\))+$/;

function hasVerdict(row) {
  return typeof row.passed === "boolean";
}

function hasVerdictOrNote(row) {
  return hasVerdict(row) || row.note !== "";
}

/** Returns "pass", "fail" or "no label". */
function verdictWord(row) {
  if (!hasVerdict(row)) return "no label";
  return row.passed ? "pass" : "fail";
}

/** Makes texts equal that differ only in letter case, or in how their accents are encoded. */
function caseFolded(text) {
  return text.normalize().toUpperCase().toLowerCase();
}

/** Returns a metric's name in a normal form, as `metric_id` in records.py does. */
function metricIdOf(name) {
  const withoutSpaces = caseFolded(name).replaceAll(/\s/g, "");
  return withoutSpaces.replace(/(?<=.)(metric)?(#\d+)?$/, "");
}

/** Returns a person's name in a normal form. */
function normalName(name) {
  return caseFolded(name).trim().split(/\s+/).join(" ");
}

function personOf(row) {
  return normalName(row.by);
}

/**
 * Returns the id of a row or an output in a normal form.
 *
 * A fingerprint tells the runs and outputs of a case apart, so with one the suffix is dropped.
 */
function normalIdOf({ id, fingerprint }) {
  const relevantPart = fingerprint ? id.replace(RUN_OR_OUTPUT_SUFFIX, "") : id;
  return relevantPart.trim().normalize();
}

/** Returns a key for the row's subject: its author, and the output and metric that it is about. */
function subjectOf(row) {
  return JSON.stringify([personOf(row), normalIdOf(row), row.fingerprint, caseFolded(row.metric)]);
}

/** Returns a key that is equal for two copies of a row, such as those from two files. */
function identityOf(row) {
  const content = [row.passed, row.note, row.judged_on, row.setup, timeOf(row)];
  return subjectOf(row) + JSON.stringify(content);
}

// A row with no time is older than any that has one.
const parsedTimes = new Map([["", -Infinity]]);

/** Returns the row's time in milliseconds since 1970, or NaN if it cannot be read. */
function timeOf({ at }) {
  if (!parsedTimes.has(at)) parsedTimes.set(at, parseTime(at));
  return parsedTimes.get(at);
}

function parseTime(text) {
  const match = TIME.exec(text);
  if (!match) return NaN;
  const [year, month, day] = match.slice(1, 4);
  const [hour = "0", minute = "00", second = "00", fraction = "0"] = match.slice(4, 8);
  const [sign = "+", zoneHours = "00", zoneMinutes = "00"] = match.slice(8);
  const asWritten = `${year}-${month}-${day}T${hour.padStart(2, "0")}:${minute}:${second}`;
  // A browser would read 30 February as a day in March.
  const exists = new Date(`${asWritten}Z`).toJSON()?.startsWith(asWritten);
  if (!exists) return NaN;
  const milliseconds = Date.parse(`${asWritten}${sign}${zoneHours}:${zoneMinutes}`);
  const microseconds = Number(fraction.slice(0, 6).padEnd(6, "0"));
  return milliseconds + microseconds / 1000;
}

/** Returns the metrics that a row on a whole output is limited to. None means no limit. */
function metricLimitsOf(row) {
  if (row.metric || !row.judged_on) return [];
  return caseFolded(row.judged_on).split(" | ");
}

/** Returns the fingerprints of the criteria that a row is limited to. None means no limit. */
function setupsOf(row) {
  return row.setup.toLowerCase().split(/\s+/).filter(Boolean);
}

function limitsOverlap(limits, otherLimits) {
  if (limits.length === 0 || otherLimits.length === 0) return true;
  return limits.some((limit) => otherLimits.includes(limit));
}

function shareAMetric(row, other) {
  return limitsOverlap(metricLimitsOf(row), metricLimitsOf(other));
}

/**
 * Returns whether two rows have a metric and a setup in common, and so can replace each other.
 *
 * Two assertions can judge one output by different metrics or criteria, and each has its own label.
 */
function scopesOverlap(row, other) {
  return shareAMetric(row, other) && limitsOverlap(setupsOf(row), setupsOf(other));
}

/**
 * Returns whether `row` takes the place of `other`, which is on the same subject.
 *
 * An edit in a spreadsheet leaves a row's time as it was. So of two rows with equal times, the one
 * that reached this page last stands, and that is the one with the higher `arrival`.
 */
function replaces(row, other) {
  if (timeOf(row) !== timeOf(other)) return timeOf(row) > timeOf(other);
  // A blank label with no time clears nothing, so a label and a note then both stay.
  if (row.at === "" && hasVerdict(row) !== hasVerdict(other)) return false;
  return row.arrival > other.arrival;
}

/** Leaves out each row that its author has replaced with a later one on the same subject. */
function standingRows(rows) {
  const groups = [...Map.groupBy(rows, subjectOf).values()];
  return groups.flatMap(standingOnOneSubject);
}

function standingOnOneSubject(rows) {
  if (rows.length === 1) return rows;
  // Only the latest row of each kind can replace any, so a long history takes no long search.
  const kindOf = (row) => [hasVerdict(row), row.judged_on, row.setup].join();
  const latestOfEachKind = [...Map.groupBy(rows, kindOf).values()].map((sameKind) =>
    sameKind.reduce((latest, row) => (replaces(row, latest) ? row : latest)),
  );
  const isReplaced = (row) =>
    latestOfEachKind.some((other) => replaces(other, row) && scopesOverlap(other, row));
  return rows.filter((row) => !isReplaced(row));
}

/**
 * Returns those of one person's rows that have a verdict. Rows with a fingerprint are preferred.
 */
function verdictsAmong(rows) {
  const verdicts = rows.filter(hasVerdict);
  const withFingerprint = verdicts.filter((row) => row.fingerprint);
  return withFingerprint.length > 0 ? withFingerprint : verdicts;
}

/**
 * Combines one person's standing rows into one, which has no verdict if they disagree.
 *
 * Several rows stand together only if their times are equal.
 */
function combinedRow(rows) {
  const verdicts = verdictsAmong(rows);
  const note = rows.find((row) => row.note)?.note ?? "";
  if (verdicts.length === 0) return { ...rows[0], passed: null, note };
  const [first] = verdicts;
  const allAgree = verdicts.every((row) => row.passed === first.passed);
  return { ...first, passed: allAgree ? first.passed : null, note };
}
