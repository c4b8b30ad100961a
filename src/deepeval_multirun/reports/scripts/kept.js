// What this browser keeps of the log. An entry is the rows of one click, one note or one file.
// Each has a key of its own in the browser's storage, so two tabs never write over each other.
//
// A row that was given here has `own`, and only those move when a name is corrected.
// An entry whose rows are known to be in a file has `inFile`.

const ENTRY_PREFIX = `${stored.key("log")}#`;

const kept = {
  unsaved: new Map(), // The entries that the browser refused, by key.

  /** Gives all the entries, in the order in which they were made. */
  entries() {
    const all = new Map([...storedEntries(), ...this.unsaved]);
    const keys = [...all.keys()].sort();
    const entries = keys.map((key) => ({ ...all.get(key), key }));
    return [...entriesOfEarlierRelease(), ...entries.sort((a, b) => a.number - b.number)];
  },

  /** Stores an entry and gives its key. One that has a key already is written anew. */
  save({ key = ENTRY_PREFIX + crypto.getRandomValues(new Uint32Array(2)).join("-"), ...entry }) {
    try {
      localStorage.setItem(key, JSON.stringify(entry));
      this.unsaved.delete(key);
    } catch {
      this.unsaved.set(key, entry);
    }
    return key;
  },

  /** Gives null until the person has been asked. */
  name: () => stored.get("name") ?? (stored.get("labels")?.by || null),

  forget() {
    this.unsaved.clear();
    stored.set("name", this.name());
    for (const [key] of storedEntries()) localStorage.removeItem(key);
    if (stored.get("labels")) localStorage.removeItem(stored.key("labels"));
  },
};

function storedEntries() {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(ENTRY_PREFIX));
    return keys.map((key) => [key, JSON.parse(localStorage.getItem(key))]);
  } catch {
    return []; // The browser allows no storage.
  }
}

/** The time of a row that an earlier release kept without one. It is later only than no time. */
const UNKNOWN_TIME = "1970-01-01T00:00:00Z";

/**
 * Reads what 0.2 and 0.3 kept, which is left as it is.
 *
 * They held one row for each subject in `changes`, and in `unexported` the subjects that were
 * labelled here since the last export. While a question was open, `changes` had the file's row, and
 * the browser's own was only in the question.
 */
function entriesOfEarlierRelease() {
  const { changes = {}, unexported = [], questions = [] } = stored.get("labels") ?? {};
  const asRow = (old) => {
    const texts = data.file.columns.filter((name) => name !== "label");
    const cells = Object.fromEntries(texts.map((name) => [name, (old[name] ?? "").trim()]));
    return { ...cells, passed: old.passed ?? null };
  };
  const asked = Map.groupBy(questions, ({ theirs }) => earlierSubjectOf(asRow(theirs)));
  const fresh = new Set(unexported);
  const fromFiles = [...asked.values()].map((open) => asRow(open.at(-1).theirs));
  const fromHere = [];
  for (const [subject, old] of Object.entries(changes).filter(([, each]) => each)) {
    let row = asRow(old);
    if (asked.has(subject)) {
      // What was changed since the question was asked stays, and the rest is the browser's own.
      const mine = asRow(asked.get(subject)[0].mine);
      const theirs = asRow(asked.get(subject).at(-1).theirs);
      const note = row.note === theirs.note ? mine.note : row.note;
      row = { ...(row.passed === theirs.passed ? mine : row), note };
    }
    const own = fresh.has(earlierSubjectOf(row));
    if (own || asked.has(subject) || !saysSomething(row)) {
      fromHere.push({ ...row, at: UNKNOWN_TIME, own });
    } else {
      // A file with no times that differs may be older than this row, or an edit of its export.
      // Nothing tells which, so a failure here stands, and a pass gives way.
      fromFiles.push(row.passed === false ? { ...row, at: UNKNOWN_TIME } : row);
    }
  }
  const entries = [{ rows: fromFiles.filter(saysSomething), inFile: true }, { rows: fromHere }];
  return entries.filter((entry) => entry.rows.length > 0);
}

/** Gives the key under which those releases kept a row. */
function earlierSubjectOf({ id, fingerprint, metric, judged_on, by }) {
  const name = fingerprint ? id.replace(REPEAT, "") : id;
  const target = JSON.stringify([name.trim(), fingerprint, metric.toLowerCase()]);
  return target + judged_on + (by ? `\n${by.toLowerCase()}` : "");
}
