// The labels on this page. They are a log: the rows that came with the page, and those that this
// browser keeps. Labelling, undoing and loading a file only ever add rows, and the latest stands.

const cellsOf = ({ arrival, inFile, own, ...cells }) => cells;
const blankOf = (row) => ({ ...row, passed: null, note: "", own: false });

/** The labels that settled the run, as its results echo them. They are no part of the log. */
const ECHOES = data.settledBy.map((row) => ({ ...row, isEcho: true }));

const labels = {
  name: null, // Of the person who is labelling. It is null until they have been asked.
  entries: [], // What the browser keeps.
  log: [], // Every row, once.
  standing: [], // The rows that stand, which are what an export holds.
  all: [], // Those, and the echoes that the page shows.
  undoable: [],
  lastNote: null, // The entry of the note that is being typed.

  read() {
    const name = kept.name() ?? this.name;
    if (name !== this.name) this.undoable = [];
    this.name = name;
    this.entries = kept.entries();
    this.log = unionOf(withRowsOfPage(this.entries));

    // A blank row is worth exporting only if some file has, or will have, a row for it to clear.
    const latest = standingRows(this.log);
    const filed = [...this.log.filter((row) => row.inFile), ...latest.filter(saysSomething)];
    const subjects = new Set(filed.map(subjectOf));
    this.standing = latest.filter((row) => subjects.has(subjectOf(row)));
    this.byPlace = Map.groupBy(this.standing, placeOf);

    // Results do not say whose label settled a case, and it must not count as one more person's.
    const labelsOrClears = (row) => hasVerdict(row) || !row.note;
    const echoes = ECHOES.filter((echo) => !this.byPlace.get(placeOf(echo))?.some(labelsOrClears));
    this.all = [...this.standing, ...echoes];
    this.echoesByPlace = Map.groupBy(echoes, placeOf);
    this.logByPlace = Map.groupBy(this.log, placeOf);
  },

  /** Counting a large run again can wait for a pause in the `typing`. */
  refresh(typing = false) {
    this.read();
    const tell = () => document.dispatchEvent(new Event("labels"));
    clearTimeout(this.telling);
    if (typing) this.telling = setTimeout(tell, 400);
    else tell();
  },

  save(entry) {
    const number = (this.entries.at(-1)?.number ?? 0) + 1;
    return kept.save({ ...entry, number, version: data.version });
  },

  hasUnexported() {
    return this.standing.some((row) => !row.inFile);
  },

  isMine(row) {
    return !row.isEcho && personOf(row) === personOf({ by: this.name ?? "" });
  },

  /** Gives everyone's standing rows on the whole output, or on one `metric` of it. */
  on(output, metric = "") {
    return [this.byPlace, this.echoesByPlace].flatMap((rows) => standingOn(output, metric, rows));
  },

  /** Gives those of the person who is labelling. */
  own(output, metric = "") {
    return this.on(output, metric).filter((row) => this.isMine(row));
  },

  /**
   * Gives the rows that put `row` in the place of the `old` ones on `output`. They are later than
   * any that they must replace, even if this machine's clock is behind the one that timed those.
   */
  replacing(old, row, output) {
    const rivals = [row, ...old].flatMap((each) => this.logByPlace.get(placeOf(each)) ?? []);
    const latest = rivals
      .filter((each) => personOf(each) === personOf(row))
      .reduce((time, each) => Math.max(time, Math.floor(timeOf(each))), -Infinity);
    // An old row that spells its id or metric otherwise, or has no fingerprint, is cleared just
    // before. One that was given under other criteria stays, as it may be another assertion's.
    const isReplaced = (each) => subjectOf(each) === subjectOf(row) && scopesOverlap(each, row);
    const cleared = old.filter(
      (each) => saysSomething(each) && fits(each, output) && !isReplaced(each),
    );
    const time = Math.max(Date.now(), latest + (cleared.length ? 2 : 1));
    const timed = (each, at) => ({ ...cellsOf(each), own: each.own, at: new Date(at).toJSON() });
    return [...cleared.map((each) => timed(blankOf(each), time - 1)), timed(row, time)];
  },

  /** `passed` is null to clear the label. The note stays. `subject` is how Undo will name it. */
  give(output, metric, passed, subject) {
    const old = this.own(output, metric);
    const before = summaryOf(old);
    const row = { ...this.newRow(output, metric), passed, note: before.note };
    if (before.passed !== passed) this.undoable.push({ output, metric, subject, before, passed });
    this.save({ rows: this.replacing(old, row, output) });
    this.refresh();
  },

  /** A note that is typed in one go is one row, and not one for each letter. */
  writeNote(output, metric, text) {
    const old = this.own(output, metric);
    const before = summaryOf(old);
    if (text.trim() === before.note) return;
    // A note alone must not tie an older verdict to today's output and criteria.
    const row = hasVerdict(before) ? before : this.newRow(output, metric);
    const rows = this.replacing(old, { ...row, note: text.trim() }, output);
    const goesOn = old.length === 1 && !before.inFile && this.lastNote?.row === identityOf(before);
    const key = this.save({ rows, key: goesOn ? this.lastNote.key : undefined });
    this.lastNote = rows.length === 1 ? { key, row: identityOf(rows[0]) } : null;
    this.refresh(true);
  },

  newRow(output, metric) {
    const spokenOf = seriesOf(output).filter((each) => !metric || each.metric === metric);
    return {
      id: output.id,
      passed: null,
      metric,
      fingerprint: output.fingerprint ?? "",
      note: "",
      judged_on: metric ? "" : metricsOf(output).join(" | "),
      setup: spokenOf.flatMap((each) => each.setup ?? []).join(" "),
      by: this.name,
      own: true,
    };
  },

  /** Puts back the verdict before this tab's last label, and says so. The note stays as it is. */
  undo() {
    const { output, metric, subject, before, passed } = this.undoable.pop();
    const old = this.own(output, metric);
    const now = summaryOf(old);
    const isUnchanged = now.passed === passed;
    if (isUnchanged) {
      const row = hasVerdict(before) ? before : this.newRow(output, metric);
      // Under an id that the case has moved from, it would give way to the row that is undone.
      this.save({ rows: this.replacing(old, { ...row, id: output.id, note: now.note }, output) });
    }
    this.refresh();
    return isUnchanged
      ? `Undid the label of ${subject}.`
      : `The label of ${subject} has changed since, and stays.`;
  },

  /** Notes that the standing rows are in a file now. */
  exported() {
    this.receive(this.standing.filter((row) => !row.inFile));
  },

  /** Adds the rows of a file. */
  receive(rows) {
    const inBrowser = this.entries.filter((entry) => entry.inFile).flatMap((entry) => entry.rows);
    const known = new Set(inBrowser.map(identityOf));
    const added = rows.filter((row) => !known.has(identityOf(row)));
    if (added.length) this.save({ rows: added.map(cellsOf), inFile: true });
    this.refresh();
  },

  /** Gives this person's labels and notes that were given in this browser. */
  givenHere() {
    return this.standing.filter((row) => row.own && this.isMine(row) && saysSomething(row));
  },

  /** Says whether someone other than the person who is labelling has labels or notes as `name`. */
  isTaken(name) {
    const theirs = this.standing.filter((row) => personOf(row) === personOf({ by: name }));
    return theirs.some((row) => saysSomething(row) && !this.isMine(row));
  },

  /**
   * Moves what was given in this browser to the right name. Rows from files keep theirs, and those
   * that were replaced under the wrong name stand again.
   */
  correctName(name) {
    const isAnother = personOf({ by: name }) !== personOf({ by: this.name ?? "" });
    const loaded = Map.groupBy(standingRows(this.log.filter((row) => !row.own)), subjectOf);
    const rows = this.givenHere().flatMap((row) => {
      const signed = this.replacing([], { ...row, by: name });
      if (!isAnother) return signed;
      const hidden = (loaded.get(subjectOf(row)) ?? []).filter((each) => scopesOverlap(each, row));
      return [...this.replacing([], hidden.length ? summaryOf(hidden) : blankOf(row)), ...signed];
    });
    if (rows.length) this.save({ rows });
    this.setName(name);
  },

  setName(name) {
    stored.set("name", name);
    Object.assign(this, { name, undoable: [] });
    this.refresh();
  },

  forget() {
    kept.forget();
    this.undoable = [];
    this.refresh();
  },
};

/** The page's own file counts as loaded just before the first entry that was made on this build. */
function withRowsOfPage(entries) {
  const first = entries.findIndex((entry) => entry.version === data.version);
  const page = { rows: data.labels, inFile: true };
  return entries.toSpliced(first < 0 ? entries.length : first, 0, page);
}

/** Gives each row once, with its first `arrival` and whether any copy of it is `inFile`. */
function unionOf(entries) {
  const union = new Map();
  entries.forEach(({ rows, inFile }, arrival) => {
    for (const row of rows) {
      const identity = identityOf(row);
      if (!union.has(identity)) union.set(identity, { ...row, arrival });
      if (inFile) union.get(identity).inFile = true;
    }
  });
  return [...union.values()];
}

/** Gives everyone's labels and notes, of the whole output and of each of its metrics. */
function labelsOn(output) {
  if (!output.key || !labels.all.length) return [];
  const rows = ["", ...metricsOf(output)].flatMap((metric) => labels.on(output, metric));
  return rows.filter(saysSomething);
}

const isLabelled = (item) => within(item).flatMap(labelsOn).some(hasVerdict);

/** Reads one person's rows as a verdict. One failed metric fails the output; a pass takes all. */
function verdictFrom(rows, output) {
  const given = verdictsAmong(rows);
  const whole = given.filter((row) => !row.metric);
  const said = seriesOf(output)
    .filter((series) => !series.advisory)
    .map((series) => {
      const covering = given.filter((row) => coveredBy(row, output).includes(series));
      const current = covering.filter((row) => !hasLapsed(row, series));
      const counted = current.length ? current : covering;
      const own = counted.filter((row) => row.metric);
      return summaryOf(own.length ? own : counted).passed;
    });
  if (!said.length) return summaryOf(whole).passed ?? undefined;
  return said.includes(false) ? false : said.includes(null) ? undefined : true;
}

/** Gives what the person who is labelling makes of the whole output. */
function personsVerdict(output) {
  const mine = labelsOn(output).filter((row) => labels.isMine(row));
  return verdictFrom(mine, output);
}

function peopleDiffer(output) {
  const people = [...Map.groupBy(labelsOn(output), personOf).values()];
  const verdicts = people.map((rows) => verdictFrom(rows, output));
  return verdicts.includes(true) && verdicts.includes(false);
}
