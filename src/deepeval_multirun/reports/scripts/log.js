// The rules of the log of labels, which are those of storage/labels.py.
// A row has the cells of the labels file as text, except that `passed` is true, false or null.

const TIME = new RegExp(data.file.time, "i");
const REPEAT = /(?: \((?:run |output )?[1-9]\d{0,8}\))+$/;

const hasVerdict = (row) => typeof row?.passed === "boolean";
const saysSomething = (row) => hasVerdict(row) || row.note !== "";

/** Makes texts equal that differ only in letter case, or in how their accents are composed. */
const folded = (text) => text.normalize().toUpperCase().toLowerCase();
/** Gives one spelling of "Answer Relevancy" and "AnswerRelevancyMetric", as `metric_id` does. */
const metricIdOf = (name) =>
  folded(name)
    .replaceAll(/\s/g, "")
    .replace(/(?<=.)(metric)?(#\d+)?$/, "");
const personOf = ({ by }) => folded(by).trim().split(/\s+/).join(" ");

/** The runs and outputs of a case differ by their fingerprints, or else only by their whole ids. */
const caseOf = ({ id, fingerprint }) =>
  (fingerprint ? id.replace(REPEAT, "") : id).trim().normalize();

/** Names the person, the output and the metric that a row is about. */
const subjectOf = (row) =>
  JSON.stringify([personOf(row), caseOf(row), row.fingerprint, folded(row.metric)]);

/** Two copies of a row, as from two files, have the same identity. */
const identityOf = (row) =>
  subjectOf(row) + JSON.stringify([row.passed, row.note, row.judged_on, row.setup, timeOf(row)]);

const parsedTimes = new Map([["", -Infinity]]);

/** Gives milliseconds since 1970, or NaN for what is no time. No time is older than any. */
function timeOf({ at }) {
  if (!parsedTimes.has(at)) parsedTimes.set(at, parseTime(at));
  return parsedTimes.get(at);
}

function parseTime(text) {
  const found = TIME.exec(text);
  if (!found) return NaN;
  const [, year, month, day, hour = "0", minute = "00", second = "00", fraction = "0"] = found;
  const [sign = "+", zoneHours = "00", zoneMinutes = "00"] = found.slice(8);
  const written = `${year}-${month}-${day}T${hour.padStart(2, "0")}:${minute}:${second}`;
  // A browser would read 30 February as a day in March.
  if (!new Date(`${written}Z`).toJSON()?.startsWith(written)) return NaN;
  const whole = Date.parse(`${written}${sign}${zoneHours}:${zoneMinutes}`);
  return whole + Number(fraction.slice(0, 6).padEnd(6, "0")) / 1000;
}

/** The metrics that a row for the whole output is limited to. Empty means no limit. */
const scopeOfRow = ({ metric, judged_on }) =>
  metric || !judged_on ? [] : folded(judged_on).split(" | ");

const setupsOf = ({ setup }) => setup.toLowerCase().split(/\s+/).filter(Boolean);

function overlap(one, other) {
  return !one.length || !other.length || one.some((each) => other.includes(each));
}

const shareAMetric = (row, other) => overlap(scopeOfRow(row), scopeOfRow(other));

/** Two assertions can judge one output by different metrics or criteria, and each has its label. */
const scopesOverlap = (row, other) =>
  shareAMetric(row, other) && overlap(setupsOf(row), setupsOf(other));

/**
 * Says whether `row` takes the place of `other`, an earlier row on the same subject.
 *
 * An edit in a spreadsheet leaves a row's time as it was. So of equal times, the one that came to
 * this page last stands, which is the one with the higher `arrival`. With no time, a blank label
 * clears nothing, and so a label and a note both stay.
 */
function replaces(row, other) {
  if (timeOf(row) !== timeOf(other)) return timeOf(row) > timeOf(other);
  return row.arrival > other.arrival && (row.at !== "" || hasVerdict(row) === hasVerdict(other));
}

/** Leaves out each row that its author has replaced with a later one on the same subject. */
function standingRows(rows) {
  return [...Map.groupBy(rows, subjectOf).values()].flatMap((group) => {
    if (group.length === 1) return group;
    // Only the latest of each kind can replace any, and so a long history takes no long search.
    const kinds = Map.groupBy(group, (row) => [hasVerdict(row), row.judged_on, row.setup].join());
    const latest = [...kinds.values()].map((kind) =>
      kind.reduce((best, row) => (replaces(row, best) ? row : best)),
    );
    const isReplaced = (row) =>
      latest.some((other) => replaces(other, row) && scopesOverlap(other, row));
    return group.filter((row) => !isReplaced(row));
  });
}

/** Gives one person's labels. Those with only an id count if none has the fingerprint. */
function verdictsAmong(rows) {
  const exact = rows.filter((row) => hasVerdict(row) && row.fingerprint);
  return exact.length ? exact : rows.filter(hasVerdict);
}

/** Reads one person's standing rows as one. There are several only if their times are equal. */
function summaryOf(rows) {
  const verdicts = verdictsAmong(rows);
  const agree = verdicts.every((row) => row.passed === verdicts[0].passed);
  return {
    ...(verdicts[0] ?? rows[0]),
    passed: agree ? (verdicts[0]?.passed ?? null) : null,
    note: rows.find((row) => row.note)?.note ?? "",
  };
}
