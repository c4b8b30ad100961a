// The part of the log of labels that this browser stores.
//
// It is stored as entries. An entry has the rows of one click, one note or one loaded file, and a
// key of its own in localStorage, so that two tabs never write over each other. Its fields are:
//
//   rows      The rows. One that was given in this browser has `own`, and only such rows move when
//             the labeller corrects their name.
//   inFile    Whether the rows are known to be in a file, because they were loaded or exported.
//   number    The entry's place in the order in which entries were made.
//   version   The `data.version` of the page on which it was made, a hash of that page's labels.

const ENTRY_KEY_PREFIX = `${browserStorage.key("log")}#`;

const storedLog = {
  /** The entries that the browser refused to store, by key. They last until the page is closed. */
  unsaved: new Map(),

  /** Returns all the entries, each with its `key`, in the order in which they were made. */
  entries() {
    const entryByKey = new Map([...entriesInLocalStorage(), ...this.unsaved]);
    // Two tabs can use the same number, and sorting by key first puts those in one order
    // everywhere.
    const keys = [...entryByKey.keys()].sort();
    const entries = keys.map((key) => ({ ...entryByKey.get(key), key }));
    entries.sort((one, other) => one.number - other.number);
    return [...legacyEntries(), ...entries];
  },

  /**
   * Stores an entry and returns its key. An entry that has a `key` replaces the one stored there.
   */
  save({ key = newEntryKey(), ...entry }) {
    try {
      localStorage.setItem(key, JSON.stringify(entry));
      this.unsaved.delete(key);
    } catch {
      this.unsaved.set(key, entry);
    }
    return key;
  },

  /** Returns the labeller's name, or null if they have not been asked. */
  name() {
    const legacyName = () => browserStorage.get("labels")?.by || null;
    return browserStorage.get("name") ?? legacyName();
  },

  /** Deletes every entry, and keeps the labeller's name. */
  forget() {
    this.unsaved.clear();
    browserStorage.set("name", this.name());
    for (const [key] of entriesInLocalStorage()) localStorage.removeItem(key);
    if (browserStorage.get("labels")) localStorage.removeItem(browserStorage.key("labels"));
  },
};

function newEntryKey() {
  return ENTRY_KEY_PREFIX + crypto.getRandomValues(new Uint32Array(2)).join("-");
}

/** Returns the stored entries as pairs of key and entry. */
function entriesInLocalStorage() {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(ENTRY_KEY_PREFIX));
    return keys.map((key) => [key, JSON.parse(localStorage.getItem(key))]);
  } catch {
    return []; // The browser allows no storage.
  }
}

/**
 * The time given to a legacy row, which has none. It is later than no time, and before any other.
 */
const UNKNOWN_TIME = "1970-01-01T00:00:00Z";

/**
 * Converts what releases 0.2 and 0.3 stored into entries. What they stored is left as it is.
 *
 * They kept one row for each subject in `changes`, and in `unexported` the subjects that had been
 * labelled here since the last export. If a loaded file disagreed with the browser, they asked
 * which row to keep. Until that was answered, `changes` had the file's row, and `questions` had
 * both: the browser's as `mine` and the file's as `theirs`.
 */
function legacyEntries() {
  const { changes = {}, unexported = [], questions = [] } = browserStorage.get("labels") ?? {};
  const filesRowIn = (question) => fromLegacyRow(question.theirs);
  const openQuestions = Map.groupBy(questions, (question) => legacySubjectOf(filesRowIn(question)));
  const unexportedSubjects = new Set(unexported);

  const fromFiles = [...openQuestions.values()].map((asked) => filesRowIn(asked.at(-1)));
  const fromHere = [];
  for (const [subject, legacyRow] of Object.entries(changes)) {
    if (!legacyRow) continue;
    let row = fromLegacyRow(legacyRow);
    if (openQuestions.has(subject)) row = browsersRowIn(openQuestions.get(subject), row);
    const own = unexportedSubjects.has(legacySubjectOf(row));
    if (own || openQuestions.has(subject) || !hasVerdictOrNote(row)) {
      fromHere.push({ ...row, at: UNKNOWN_TIME, own });
    } else if (row.passed === false) {
      // A file that has no times and disagrees may be older than this row, or an edit of its
      // export. Nothing tells which. So a failure gets a time and stands, while a pass gives way.
      fromFiles.push({ ...row, at: UNKNOWN_TIME });
    } else {
      fromFiles.push(row);
    }
  }
  const entries = [{ rows: fromFiles.filter(hasVerdictOrNote), inFile: true }, { rows: fromHere }];
  return entries.filter((entry) => entry.rows.length > 0);
}

function fromLegacyRow(legacyRow) {
  const row = {};
  for (const name of data.file.columns) {
    if (name !== "label") row[name] = (legacyRow[name] ?? "").trim();
  }
  row.passed = legacyRow.passed ?? null;
  return row;
}

/**
 * Returns the browser's own row on a subject that has open `questions`.
 *
 * Where the `current` row differs from the file's, it was changed after the question was asked, and
 * that change is kept.
 */
function browsersRowIn(questions, current) {
  const browsersRow = fromLegacyRow(questions[0].mine);
  const filesRow = fromLegacyRow(questions.at(-1).theirs);
  const row = current.passed === filesRow.passed ? browsersRow : current;
  const note = current.note === filesRow.note ? browsersRow.note : current.note;
  return { ...row, note };
}

/** Returns the key under which releases 0.2 and 0.3 stored a row. */
function legacySubjectOf({ id, fingerprint, metric, judged_on, by }) {
  const caseId = fingerprint ? id.replace(RUN_OR_OUTPUT_SUFFIX, "") : id;
  const target = JSON.stringify([caseId.trim(), fingerprint, metric.toLowerCase()]);
  const author = by ? `\n${by.toLowerCase()}` : "";
  return target + judged_on + author;
}
