// The labels on this page. They are a log: the rows that came with the page, and those that this
// browser keeps. Labelling, undoing and loading a file only ever add rows, and the latest stands.

const SHARED_FINGERPRINTS = new Set(data.sharedFingerprints);

const metricsOf = (output) => (output.series ?? []).map((series) => series.metric);
const speaksOf = (row, metric) => overlap(scopeOfRow(row), [folded(metric)]);
const cellsOf = ({ arrival, inFile, own, isEcho, ...cells }) => cells;
const blankOf = (row) => ({ ...row, passed: null, note: "", own: false });

/** Names the output that a row is about. Its id counts only if its fingerprint is not enough. */
function placeOf({ id, fingerprint }) {
  const isEnough = fingerprint && !SHARED_FINGERPRINTS.has(fingerprint);
  return isEnough ? fingerprint : `${fingerprint} ${caseOf({ id, fingerprint })}`;
}

/** An output is found by its fingerprint, and by its id in a row that has none. */
function placesOf({ id, fingerprint = "" }) {
  return [...new Set([placeOf({ id, fingerprint }), placeOf({ id, fingerprint: "" })])];
}

const labels = {
  name: null, // Of the person who is labelling. It is null until they have been asked.
  entries: [], // What the browser keeps.
  log: [], // Every row, once.
  all: [], // The rows that stand, which are what an export holds.
  undoable: [],
  lastNote: null, // The entry of the note that is being typed.

  read() {
    const name = kept.name() ?? this.name;
    if (name !== this.name) this.undoable = [];
    this.name = name;
    this.entries = kept.entries();
    this.log = unionOf(withRowsOfPage(this.entries));

    // A blank row is worth exporting only if some file has a row for it to clear.
    const filed = new Set(this.log.filter((row) => row.inFile).map(subjectOf));
    const standing = standingRows(this.log).filter(
      (row) => saysSomething(row) || filed.has(subjectOf(row)),
    );
    this.all = data.hasFile ? standing : withoutEchoes(standing);
    this.byPlace = Map.groupBy(this.all, placeOf);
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
    return this.all.some((row) => !row.inFile);
  },

  isMine(row) {
    return personOf(row) === personOf({ by: this.name ?? "" });
  },

  /** Gives everyone's standing rows on the whole output, or on one `metric` of it. */
  on(output, metric = "") {
    return standingRows(rowsOn(output, metric, this.byPlace), personOf);
  },

  /** Gives those of the person who is labelling. */
  own(output, metric = "") {
    return this.on(output, metric).filter((row) => this.isMine(row));
  },

  /**
   * Gives the rows that put `row` in the place of the `old` ones. They are later than any that they
   * must replace, even if this machine's clock is behind the one that gave those their times.
   */
  replacing(old, row) {
    const rivals = [row, ...old].flatMap((each) => this.logByPlace.get(placeOf(each)) ?? []);
    const latest = rivals
      .filter((each) => personOf(each) === personOf(row))
      .reduce((time, each) => Math.max(time, Math.floor(timeOf(each))), -Infinity);
    // An old row that spells its id otherwise, or has no fingerprint, is cleared just before.
    const cleared = old.filter((each) => subjectOf(each) !== subjectOf(row) && saysSomething(each));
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
    this.save({ rows: this.replacing(old, row) });
    this.refresh();
  },

  /** A note that is typed in one go is one row, and not one for each letter. */
  writeNote(output, metric, text) {
    const old = this.own(output, metric);
    const before = summaryOf(old);
    if (text.trim() === before.note) return;
    // A note alone must not tie an older verdict to today's output and criteria.
    const row = hasVerdict(before) ? before : this.newRow(output, metric);
    const rows = this.replacing(old, { ...row, note: text.trim() });
    const goesOn = old.length === 1 && !before.inFile && this.lastNote?.row === identityOf(before);
    const key = this.save({ rows, key: goesOn ? this.lastNote.key : undefined });
    this.lastNote = rows.length === 1 ? { key, row: identityOf(rows[0]) } : null;
    this.refresh(true);
  },

  newRow(output, metric) {
    const spokenOf = (output.series ?? []).filter((each) => !metric || each.metric === metric);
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
      this.save({ rows: this.replacing(old, { ...row, note: now.note }) });
    }
    this.refresh();
    return isUnchanged
      ? `Undid the label of ${subject}.`
      : `The label of ${subject} has changed since, and stays.`;
  },

  /** Notes that the standing rows are in a file now. */
  exported() {
    this.receive(this.all.filter((row) => !row.inFile));
  },

  /** Adds the rows of a file. */
  receive(rows) {
    const inBrowser = this.entries.filter((entry) => entry.inFile).flatMap((entry) => entry.rows);
    const known = new Set(inBrowser.map(identityOf));
    const added = rows.filter((row) => !known.has(identityOf(row)));
    if (added.length) this.save({ rows: added.map(cellsOf), inFile: true });
    this.refresh();
  },

  /**
   * Moves what was given in this browser to the right name. Rows from files keep theirs, and those
   * that were replaced under the wrong name stand again.
   */
  correctName(name) {
    const isAnother = personOf({ by: name }) !== personOf({ by: this.name ?? "" });
    const moved = this.all.filter((row) => row.own && this.isMine(row) && saysSomething(row));
    const loaded = Map.groupBy(standingRows(this.log.filter((row) => !row.own)), subjectOf);
    const rows = moved.flatMap((row) => {
      const signed = this.replacing([], { ...row, by: name });
      if (!isAnother) return signed;
      const hidden = (loaded.get(subjectOf(row)) ?? []).filter((each) =>
        overlap(scopeOfRow(each), scopeOfRow(row)),
      );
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
  if (!data.hasFile) {
    const echoes = data.labels.map((row) => ({ ...row, isEcho: true }));
    return [{ rows: echoes, inFile: true }, ...entries];
  }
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

/** Results do not say whose label settled a case, and it must not count as one more person's. */
function withoutEchoes(rows) {
  const targetOf = (row) => subjectOf({ ...row, by: "" });
  const labelsOrClears = (row) => hasVerdict(row) || !row.note;
  const signed = new Set(rows.filter((row) => row.by && labelsOrClears(row)).map(targetOf));
  return rows.filter((row) => !(row.isEcho && signed.has(targetOf(row))));
}

function rowsOn(output, metric, byPlace) {
  const metrics = metricsOf(output).map(folded);
  return placesOf(output)
    .flatMap((place) => byPlace.get(place) ?? [])
    .filter((row) => folded(row.metric) === folded(metric) && overlap(scopeOfRow(row), metrics));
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
  // A row that has only the id counts for those who have not labelled this very output.
  const exact = rows.filter((row) => hasVerdict(row) && row.fingerprint);
  const given = exact.length ? exact : rows.filter(hasVerdict);
  const whole = given.filter((row) => !row.metric);
  const said = (output.series ?? [])
    .filter((series) => !series.advisory)
    .map(({ metric }) => {
      const own = given.filter((row) => folded(row.metric) === folded(metric));
      return summaryOf(own.length ? own : whole.filter((row) => speaksOf(row, metric))).passed;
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
