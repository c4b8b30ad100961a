// The rows of the labels file: those that came with the page, under what this browser keeps.
// A row has a verdict (`passed`), a note, or both.

const REPEAT = /(?: \((?:run |output )?\d+\))+$/;

/** Which output and metric. The runs and outputs of a case differ by their fingerprints. */
function targetOf({ id = "", fingerprint = "", metric = "" }) {
  const name = fingerprint ? id.replace(REPEAT, "") : id;
  return JSON.stringify([name.trim(), fingerprint, metric.toLowerCase()]);
}

const personOf = ({ by = "" }) => by.toLowerCase();
/** One output may be judged twice, by different metrics, and may be labelled by several people. */
const subjectOf = (row) => targetOf(row) + row.judged_on + (row.by ? `\n${personOf(row)}` : "");
const metricsOf = (output) => (output.series ?? []).map((series) => series.metric);
const speaksOf = ({ judged_on }, metric) => !judged_on || judged_on.split(" | ").includes(metric);
const hasVerdict = (row) => typeof row?.passed === "boolean";
const disagree = (one, other) =>
  hasVerdict(one) && hasVerdict(other) && one.passed !== other.passed;

/** Two rows of which a file may hold only one. */
const areRivals = (one, other) =>
  personOf(one) === personOf(other) &&
  (!one.judged_on || one.judged_on.split(" | ").some((metric) => speaksOf(other, metric)));

/** The longer, if it holds the other; or else both. */
function joined(one, other) {
  return one.includes(other) ? one : other.includes(one) ? other : `${one}\n${other}`;
}

/** A `Label` as the cells of its row. */
const asRow = ({ judged_on, setups, passed, ...texts }) => ({
  ...Object.fromEntries(Object.entries(texts).map(([name, text]) => [name, text ?? ""])),
  passed,
  judged_on: judged_on.join(" | "),
  setup: setups.join(" "),
});
const given = new Map(data.labels.map(asRow).map((row) => [subjectOf(row), row]));

const labels = {
  kept: {
    changes: {}, // By subject. null takes a row away.
    unexported: [], // Subjects.
    questions: [], // Where a file and this browser differ: { mine, theirs }.
    by: "",
    version: null, // Of the rows that came with the page, when it was last opened.
  },
  undoable: [],

  read() {
    Object.assign(this.kept, stored.get("labels"));
    this.index();
  },

  index() {
    this.bySubject = new Map([...given, ...Object.entries(this.kept.changes)]);
    const rows = [...this.bySubject.values()].filter((row) => hasVerdict(row) || row?.note);
    // Results do not say whose label settled a case, and it must not count as one more person's.
    const signed = new Set(data.hasFile ? [] : rows.filter((row) => row.by).map(targetOf));
    const isEcho = (row) => signed.has(targetOf(row)) && row === given.get(subjectOf(row));
    this.all = signed.size ? rows.filter((row) => !isEcho(row)) : rows;
    this.byTarget = Map.groupBy(this.all, targetOf);
  },

  /** It is stored at once. Counting a large run again can wait for a pause in the `typing`. */
  write(kept, typing = false) {
    this.unsafe = !stored.set("labels", Object.assign(this.kept, kept));
    this.index();
    const tell = () => document.dispatchEvent(new Event("labels"));
    clearTimeout(this.telling);
    if (typing) this.telling = setTimeout(tell, 400);
    else tell();
  },

  /** A change to some rows, which can be undone if it has a `name`. */
  change(rows, name, kept = {}, typing = false) {
    const subjects = Object.keys(rows);
    const before = subjects.map((subject) => [subject, this.bySubject.get(subject)]);
    const differs = ([subject, was]) => JSON.stringify(was) !== JSON.stringify(rows[subject]);
    if (name && (kept.questions || before.some(differs)))
      this.undoable.push({ name, rows, before, questions: this.kept.questions });
    const unexported = [...new Set([...this.kept.unexported, ...subjects])];
    this.write({ changes: { ...this.kept.changes, ...rows }, unexported, ...kept }, typing);
  },

  /** Gives the name of what it undid. A note that was written since stays. */
  undo() {
    const { name, rows, before, questions } = this.undoable.pop();
    const restored = before.map(([subject, was]) => {
      const now = this.bySubject.get(subject);
      const written = now?.note && now.note !== rows[subject]?.note;
      return [subject, written ? { ...now, passed: was?.passed, note: now.note } : (was ?? null)];
    });
    this.change(Object.fromEntries(restored), null, { questions });
    return name;
  },

  /** Everyone's rows on this output: first those with its fingerprint, then those with none. */
  on(output, metric = "") {
    const fits = (row) => !row.judged_on || metricsOf(output).some((m) => speaksOf(row, m));
    return [...new Set([output.fingerprint ?? "", ""])]
      .flatMap((fingerprint) => this.byTarget.get(targetOf({ ...output, fingerprint, metric })))
      .filter((row) => row && fits(row));
  },

  /** Those of the person who is labelling. */
  own(output, metric) {
    return this.on(output, metric).filter((row) => personOf(row) === personOf(this.kept));
  },

  /** `said` has `passed`, `note` or both. The one new row takes the place of this person's. */
  give(output, metric, said, name) {
    const old = this.own(output, metric).slice(0, "passed" in said ? undefined : 1);
    const spokenOf = (output.series ?? []).filter((each) => !metric || each.metric === metric);
    const fresh = {
      id: output.id,
      metric,
      fingerprint: output.fingerprint ?? "",
      note: old.map((row) => row.note).reduce(joined, ""),
      judged_on: metric ? "" : metricsOf(output).join(" | "),
      setup: spokenOf.map((each) => each.setup ?? "").join(" "),
      by: this.kept.by,
    };
    // A note alone must not tie an older verdict to today's output and criteria.
    const row = { ...("passed" in said ? fresh : (old[0] ?? fresh)), ...said };
    this.change(replacing(old, row), name, {}, !("passed" in said));
  },

  /** A file's rows meet those that are `here`. A blank gives way; any other difference is asked. */
  receive(rows, here, name) {
    const byTarget = Map.groupBy(here, targetOf);
    const [changes, questions] = [{}, [...this.kept.questions]];
    for (const theirs of rows) {
      const rivals = (byTarget.get(targetOf(theirs)) ?? []).filter((row) => areRivals(row, theirs));
      let row = theirs;
      for (const mine of rivals) {
        const note = joined(mine.note, row.note);
        const rewritten = note !== mine.note && note !== row.note;
        if (disagree(mine, row) || rewritten) questions.push({ mine, theirs });
        else row = { ...(hasVerdict(row) ? row : mine), note };
      }
      Object.assign(changes, replacing(rivals, row));
    }
    this.change(changes, name, { questions, unexported: this.kept.unexported });
  },

  /** The page may have been built again, with a file that someone else has edited since. */
  open() {
    this.read();
    if (this.kept.version === data.version) return;
    const mine = Object.values(this.kept.changes).filter(Boolean);
    const changes = Object.fromEntries(mine.map((row) => [subjectOf(row), row]));
    const inFile = Map.groupBy(given.values(), targetOf);
    const rivalsOf = (row) => (inFile.get(targetOf(row)) ?? []).filter((r) => areRivals(r, row));
    const unexported = new Set(this.kept.unexported);
    const removed = mine
      .filter((row) => data.hasFile && hasVerdict(row) && !unexported.has(subjectOf(row)))
      .filter((row) => !rivalsOf(row).some(hasVerdict))
      .map((row) => ({ mine: row, theirs: { ...row, passed: null, note: "" } }));
    const questions = [...this.kept.questions, ...removed];
    Object.assign(this.kept, { changes, questions, version: data.version });
    this.receive(new Set(mine.flatMap(rivalsOf)), mine);
  },

  /** With those rows that have no fingerprint, and contradict one that has. */
  questions() {
    const bare = this.all.some((row) => !row.fingerprint) ? outputs : [];
    const clashes = bare.flatMap((output) =>
      ["", ...metricsOf(output)].flatMap((metric) =>
        [...Map.groupBy(this.on(output, metric), personOf).values()]
          .map((rows) => ({ mine: rows[0], theirs: rows.at(-1) }))
          .filter(({ mine, theirs }) => !theirs.fingerprint && disagree(mine, theirs)),
      ),
    );
    return [...this.kept.questions, ...clashes];
  },

  /** `side` is "mine" or "theirs". */
  answer(questions, side) {
    const rows = questions.map(({ mine, theirs, [side]: { passed, note } }) =>
      replacing([theirs], { ...mine, passed, note }),
    );
    const left = this.kept.questions.filter((each) => !questions.includes(each));
    this.change(Object.assign({}, ...rows), "your answer", { questions: left });
  },

  /** What was labelled here with no name, and is not yet in any file, takes the first name given. */
  sign(by) {
    const changes = { ...this.kept.changes };
    const unexported = this.kept.unexported.map((subject) => {
      if (!changes[subject] || changes[subject].by) return subject;
      const row = { ...changes[subject], by };
      delete changes[subject];
      changes[subjectOf(row)] = row;
      return subjectOf(row);
    });
    this.undoable = [];
    this.write({ changes, unexported, by });
  },
};

function replacing(old, row) {
  return { ...Object.fromEntries(old.map((was) => [subjectOf(was), null])), [subjectOf(row)]: row };
}

/** Everyone's, of the whole output and of each of its metrics. */
function labelsOn(output) {
  if (!output.key || !labels.all.length) return [];
  return ["", ...metricsOf(output)].flatMap((metric) => labels.on(output, metric));
}

const isLabelled = (item) => within(item).flatMap(labelsOn).some(hasVerdict);

/** What this person makes of the whole output. One failed metric fails it; a pass takes them all. */
function personsVerdict(output) {
  if (!labels.all.length) return undefined;
  const whole = labels.own(output).find(hasVerdict);
  const said = (output.series ?? [])
    .filter((series) => !series.advisory)
    .map(({ metric }) => {
      const own = labels.own(output, metric).find(hasVerdict);
      return (own ?? (whole && speaksOf(whole, metric) ? whole : {})).passed;
    });
  if (!said.length) return whole?.passed;
  return said.includes(false) ? false : said.includes(undefined) ? undefined : true;
}
