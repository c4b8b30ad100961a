// The state of the labels on this page, and every change to it.
//
// The labels are a log, made of the rows that came with the page and those that this browser
// stores. Labelling, undoing and loading a file only ever add rows, and log.js decides which of
// them stand. Wherever a function takes a `metric`, "" means the whole output.

/** How long a pause in typing must be before the page is updated. A large run is slow to count. */
const TYPING_PAUSE_MS = 400;

/**
 * The labels that settled cases in this run, as far as its results show them.
 *
 * Results have neither their author nor their time, so they are shown, but are no part of the log.
 */
const LABELS_FROM_RESULTS = data.settledBy.map((row) => ({ ...row, isFromResults: true }));

const labels = {
  /** The name of the person who is labelling. It is null until they have been asked. */
  name: null,
  /** The entries that the browser stores. See kept.js. */
  entries: [],
  /** Every row, once. */
  log: [],
  /** The rows that stand, which are what an export holds. */
  standing: [],
  /** The labels from the results that no standing row accounts for. */
  fromResults: [],
  /** These have the rows of the three lists above, grouped by `lookupKeyOf`. */
  logIndex: new Map(),
  standingIndex: new Map(),
  fromResultsIndex: new Map(),
  /** The changes of verdict that were made in this tab, with the latest last. */
  undoStack: [],
  /** The key of the entry, and the identity of the row, of the note that is being typed. */
  noteInProgress: null,
  announceTimer: undefined,

  /** Computes the state above from what the browser stores, which another tab may have changed. */
  read() {
    const name = storedLog.name() ?? this.name;
    if (name !== this.name) this.undoStack = [];
    this.name = name;
    this.entries = storedLog.entries();
    this.log = distinctRowsOf(withPagesOwnRows(this.entries));
    this.logIndex = Map.groupBy(this.log, lookupKeyOf);

    // A blank row is worth exporting only if some file has, or will have, a row for it to clear.
    const latest = standingRows(this.log);
    const inSomeFile = [
      ...this.log.filter((row) => row.inFile),
      ...latest.filter(hasVerdictOrNote),
    ];
    const subjectsInFiles = new Set(inSomeFile.map(subjectOf));
    this.standing = latest.filter((row) => subjectsInFiles.has(subjectOf(row)));
    this.standingIndex = Map.groupBy(this.standing, lookupKeyOf);

    // Results do not say whose label settled a case, so it must not count as one more person's.
    const labelsOrClears = (row) => hasVerdict(row) || !row.note;
    const isInLog = (label) => this.standingIndex.get(lookupKeyOf(label))?.some(labelsOrClears);
    this.fromResults = LABELS_FROM_RESULTS.filter((label) => !isInLog(label));
    this.fromResultsIndex = Map.groupBy(this.fromResults, lookupKeyOf);
  },

  /** Reads the state again, and tells the rest of the page. */
  refresh({ afterPauseInTyping = false } = {}) {
    this.read();
    const announce = () => document.dispatchEvent(new Event("labelschange"));
    clearTimeout(this.announceTimer);
    if (afterPauseInTyping) this.announceTimer = setTimeout(announce, TYPING_PAUSE_MS);
    else announce();
  },

  /** Stores an entry as the latest, and returns its key. */
  save(entry) {
    const lastNumber = this.entries.at(-1)?.number ?? 0;
    return storedLog.save({ ...entry, number: lastNumber + 1, version: data.version });
  },

  isEmpty() {
    return this.standing.length === 0 && this.fromResults.length === 0;
  },

  hasUnexported() {
    return this.standing.some((row) => !row.inFile);
  },

  /** Returns whether the row is by the person who is labelling. */
  isMine(row) {
    return !row.isFromResults && personOf(row) === normalName(this.name ?? "");
  },

  /** Returns everyone's standing rows on one `metric` of the output. */
  on(output, metric) {
    return [
      ...standingRowsOn(output, metric, this.standingIndex),
      ...standingRowsOn(output, metric, this.fromResultsIndex),
    ];
  },

  /** Returns the labeller's standing rows on one `metric` of the output. */
  mineOn(output, metric) {
    return this.on(output, metric).filter((row) => this.isMine(row));
  },

  /**
   * Returns the rows to add so that `row` takes the place of `oldRows` on `output`.
   *
   * They are later than any row that they must replace, even if this machine's clock is behind the
   * clock that timed that row.
   */
  rowsToAdd(row, oldRows = [], output = null) {
    let latestRivalTime = -Infinity;
    for (const key of [row, ...oldRows].map(lookupKeyOf)) {
      for (const rival of this.logIndex.get(key) ?? []) {
        if (personOf(rival) !== personOf(row)) continue;
        latestRivalTime = Math.max(latestRivalTime, Math.floor(timeOf(rival)));
      }
    }

    // An old row that spells its id or metric differently, or has no fingerprint, is on another
    // subject. The new row would not replace it, so it is cleared a millisecond before. A row that
    // was given under other criteria stays, because it may be another assertion's.
    const isReplaced = (old) => subjectOf(old) === subjectOf(row) && scopesOverlap(old, row);
    const toClear = oldRows.filter(
      (old) => hasVerdictOrNote(old) && fitsCriteria(old, output) && !isReplaced(old),
    );
    const millisecondsNeeded = toClear.length > 0 ? 2 : 1;
    const time = Math.max(Date.now(), latestRivalTime + millisecondsNeeded);
    const clearings = toClear.map((old) => withTime(clearingOf(old), time - 1));
    return [...clearings, withTime(row, time)];
  },

  /**
   * Gives the labeller's verdict, or clears it if `passed` is null. Their note stays.
   *
   * `description` names what was labelled, for the message that undoing it will show.
   */
  setVerdict(output, metric, passed, description) {
    const oldRows = this.mineOn(output, metric);
    const before = combinedRow(oldRows);
    const row = { ...this.newRow(output, metric), passed, note: before.note };
    if (before.passed !== passed) {
      this.undoStack.push({ output, metric, description, before, passed });
    }
    this.save({ rows: this.rowsToAdd(row, oldRows, output) });
    this.refresh();
  },

  /** Sets the labeller's note. Their verdict stays. */
  setNote(output, metric, text) {
    const oldRows = this.mineOn(output, metric);
    const before = combinedRow(oldRows);
    const note = text.trim();
    if (note === before.note) return;
    // A note alone must not tie an older verdict to the current output and criteria.
    const row = hasVerdict(before) ? before : this.newRow(output, metric);
    const rows = this.rowsToAdd({ ...row, note }, oldRows, output);

    // A note that is typed in one go overwrites its own entry, and adds no row for each letter.
    const continuesNote =
      oldRows.length === 1 &&
      !before.inFile &&
      this.noteInProgress?.identity === identityOf(before);
    const key = this.save({ rows, key: continuesNote ? this.noteInProgress.key : undefined });
    // An entry that also clears other rows must not be overwritten.
    this.noteInProgress = rows.length === 1 ? { key, identity: identityOf(rows[0]) } : null;
    this.refresh({ afterPauseInTyping: true });
  },

  /** Returns a blank row by the labeller, on the output as it is now. */
  newRow(output, metric) {
    const covered = seriesOf(output).filter((series) => !metric || series.metric === metric);
    const setups = covered.map((series) => series.setup).filter(Boolean);
    return {
      id: output.id,
      passed: null,
      metric,
      fingerprint: output.fingerprint ?? "",
      note: "",
      judged_on: metric ? "" : metricsOf(output).join(" | "),
      setup: setups.join(" "),
      by: this.name,
      own: true,
    };
  },

  /** Restores the verdict from before this tab's last label, and returns a message that says so. */
  undo() {
    const { output, metric, description, before, passed } = this.undoStack.pop();
    const oldRows = this.mineOn(output, metric);
    const current = combinedRow(oldRows);
    if (current.passed !== passed) {
      this.refresh();
      return `The label of ${description} has changed since, and stays.`;
    }
    const row = hasVerdict(before) ? before : this.newRow(output, metric);
    // It takes the current id. Under an id that the case has moved from, it would give way to the
    // very row that is being undone.
    const restored = { ...row, id: output.id, note: current.note };
    this.save({ rows: this.rowsToAdd(restored, oldRows, output) });
    this.refresh();
    return `Undid the label of ${description}.`;
  },

  /** Records that all the standing rows are now in a file. */
  markExported() {
    this.addFromFile(this.standing.filter((row) => !row.inFile));
  },

  /** Stores the rows of a file, except those that the browser already has from a file. */
  addFromFile(rows) {
    const fileEntries = this.entries.filter((entry) => entry.inFile);
    const known = new Set(fileEntries.flatMap((entry) => entry.rows).map(identityOf));
    const added = rows.filter((row) => !known.has(identityOf(row)));
    if (added.length > 0) this.save({ rows: added.map(cellsOf), inFile: true });
    this.refresh();
  },

  /** Returns the labeller's verdicts and notes that were given in this browser. */
  givenHere() {
    return this.standing.filter((row) => row.own && this.isMine(row) && hasVerdictOrNote(row));
  },

  /** Returns whether `name` is that of another person who has labels or notes here. */
  isNameTaken(name) {
    const rows = this.standing.filter((row) => personOf(row) === normalName(name));
    return rows.some((row) => hasVerdictOrNote(row) && !this.isMine(row));
  },

  /**
   * Moves what was given in this browser from the labeller's wrong name to the right one.
   *
   * Rows from files keep their names, and any that were replaced under the wrong name stand again.
   */
  correctName(name) {
    const isAnotherPerson = normalName(name) !== normalName(this.name ?? "");
    const notGivenHere = this.log.filter((row) => !row.own);
    const loadedBySubject = Map.groupBy(standingRows(notGivenHere), subjectOf);
    const rows = [];
    for (const row of this.givenHere()) {
      if (isAnotherPerson) {
        const loaded = loadedBySubject.get(subjectOf(row)) ?? [];
        const replaced = loaded.filter((other) => scopesOverlap(other, row));
        const underWrongName = replaced.length > 0 ? combinedRow(replaced) : clearingOf(row);
        rows.push(...this.rowsToAdd(underWrongName));
      }
      rows.push(...this.rowsToAdd({ ...row, by: name }));
    }
    if (rows.length > 0) this.save({ rows });
    this.setName(name);
  },

  setName(name) {
    browserStorage.set("name", name);
    this.name = name;
    this.undoStack = [];
    this.refresh();
  },

  forget() {
    storedLog.forget();
    this.undoStack = [];
    this.refresh();
  },
};

/** Returns a row without the fields that only this page has, as a file would hold it. */
function cellsOf({ arrival, inFile, own, ...cells }) {
  return cells;
}

/** Returns a row, ready to be stored, that has the given time in milliseconds. */
function withTime(row, time) {
  return { ...cellsOf(row), own: row.own, at: new Date(time).toJSON() };
}

/** Returns a blank row on the same subject, which clears `row` once it has a later time. */
function clearingOf(row) {
  return { ...row, passed: null, note: "", own: false };
}

/**
 * Adds the labels that the page was built with to the browser's entries.
 *
 * They count as a file that was loaded just before the first entry made on this build of the page.
 */
function withPagesOwnRows(entries) {
  const pagesEntry = { rows: data.labels, inFile: true };
  const firstOnThisBuild = entries.findIndex((entry) => entry.version === data.version);
  if (firstOnThisBuild < 0) return [...entries, pagesEntry];
  return entries.toSpliced(firstOnThisBuild, 0, pagesEntry);
}

/**
 * Returns each row of the entries once.
 *
 * Its `arrival` is the index of the first entry that has it. It is `inFile` if any such entry is.
 */
function distinctRowsOf(entries) {
  const rowByIdentity = new Map();
  for (const [arrival, entry] of entries.entries()) {
    for (const row of entry.rows) {
      const identity = identityOf(row);
      if (!rowByIdentity.has(identity)) rowByIdentity.set(identity, { ...row, arrival });
      if (entry.inFile) rowByIdentity.get(identity).inFile = true;
    }
  }
  return [...rowByIdentity.values()];
}

/** Returns everyone's verdicts and notes, on the whole output and on each of its metrics. */
function labelsOn(output) {
  if (!output.key || labels.isEmpty()) return [];
  const rows = labelTargetsOf(output).flatMap((metric) => labels.on(output, metric));
  return rows.filter(hasVerdictOrNote);
}

/** Returns whether anyone has given a verdict on the item, or on one of its parts. */
function isLabelled(item) {
  return withParts(item).flatMap(labelsOn).some(hasVerdict);
}

/**
 * Returns the verdict on a whole output that one person's rows amount to, or null if there is none.
 *
 * One failed metric fails the output. To pass, it needs a pass for every metric.
 */
function verdictOnOutput(rows, output) {
  const verdicts = verdictsAmong(rows);
  const deciding = decidingSeriesOf(output);
  if (deciding.length === 0) return combinedRow(verdicts.filter((row) => !row.metric)).passed;
  const byMetric = deciding.map((series) => verdictOnSeries(verdicts, output, series));
  if (byMetric.includes(false)) return false;
  return byMetric.includes(null) ? null : true;
}

/**
 * Returns one person's verdict on one series, or null if there is none.
 *
 * Rows under the current criteria are preferred, and among them those on this metric alone.
 */
function verdictOnSeries(rows, output, series) {
  const covering = rows.filter((row) => seriesCoveredBy(row, output).includes(series));
  const current = covering.filter((row) => !hasLapsed(row, series));
  const candidates = current.length > 0 ? current : covering;
  const onThisMetricAlone = candidates.filter((row) => row.metric);
  return combinedRow(onThisMetricAlone.length > 0 ? onThisMetricAlone : candidates).passed;
}

/** Returns the labeller's verdict on the whole output, or null if they have given none. */
function myVerdictOn(output) {
  const mine = labelsOn(output).filter((row) => labels.isMine(row));
  return verdictOnOutput(mine, output);
}

/** Returns whether one person passes the output and another fails it. */
function peopleDiffer(output) {
  const rowsByPerson = Map.groupBy(labelsOn(output), personOf);
  const verdicts = [...rowsByPerson.values()].map((rows) => verdictOnOutput(rows, output));
  return verdicts.includes(true) && verdicts.includes(false);
}
