// Writes and reads the labels file, by the rules of storage/labels.py.

/** Matches the apostrophe that stops a spreadsheet reading a cell as a formula, number or date. */
const GUARD = new RegExp(data.file.guard);
const BYTE_ORDER_MARK = "\ufeff";
const DELIMITERS = ",;\t|";

/** Returns the start of a text from a file, which may be too long to quote in a message. */
function excerpt(text) {
  return text.slice(0, 100);
}

function toCsv(rows) {
  const { columns } = data.file;
  const lines = [columns.join(",")];
  for (const row of rows) {
    const cells = { ...row, label: hasVerdict(row) ? verdictWord(row) : "" };
    lines.push(columns.map((name) => toCell(cells[name])).join(","));
  }
  // Excel needs the mark in order to read the file as UTF-8.
  return `${BYTE_ORDER_MARK}${lines.join("\r\n")}\r\n`;
}

function toCell(value = "") {
  let text = value.trim();
  // A spreadsheet saves a short whole number as it was, so that needs no guard.
  const isShortWholeNumber = /^[1-9]\d{0,9}$/.test(text);
  if (GUARD.test(`'${text}`) && !isShortWholeNumber) text = `'${text}`;
  const needsQuotes = /[",;|\t\r\n]/.test(text);
  return needsQuotes ? `"${text.replaceAll('"', '""')}"` : text;
}

/**
 * Returns the file's `rows`, and a `warning` if some of its times could not be read.
 *
 * It throws an Error with a message for the user if the file cannot be used.
 */
async function fromCsv(file) {
  if (file.size > data.file.sizeLimit) {
    throw new Error(`It is over the limit of ${data.file.sizeLimit / 1e6} MB.`);
  }
  const lineByRow = new Map();
  for (const { line, cells } of readTable(await readText(file))) {
    const row = parseRow(cells, line);
    if (row) lineByRow.set(row, line);
  }
  const warning = dropUnreadableTimes(lineByRow);
  refuseContradictions(lineByRow);
  // A row that had nothing but an unreadable time is now empty.
  const rows = [...lineByRow.keys()].filter((row) => hasVerdictOrNote(row) || row.at);
  return { rows, warning };
}

/** Returns null for a row that says nothing, such as one that is still to be labelled. */
function parseRow({ label, ...cells }, line) {
  const word = label.toLowerCase();
  // A blank label says something if it has a note, or a time at which it clears an earlier label.
  const isNoteOrClearing = cells.id && (cells.note || cells.at);
  if (!word && !isNoteOrClearing) return null;
  if (word && !Object.hasOwn(data.file.words, word)) {
    throw new Error(`Line ${line} has the label "${excerpt(label)}". Give pass or fail.`);
  }
  if (!cells.id) throw new Error(`Line ${line} has a label, but no id.`);
  const passed = word ? data.file.words[word] : null;
  return { ...cells, passed, fingerprint: cells.fingerprint.toLowerCase() };
}

/**
 * Blanks each time that cannot be read, and returns a warning about them, or "" if there are none.
 *
 * That is no error, because an older file may have a column named `at` of its own. It is an error
 * if the time would decide which of a person's rows stands.
 */
function dropUnreadableTimes(lineByRow) {
  const rows = [...lineByRow.keys()];
  const unreadable = rows.filter((row) => Number.isNaN(timeOf(row)));
  if (unreadable.length === 0) return "";
  const describe = (row) => `Line ${lineByRow.get(row)} has the time "${excerpt(row.at)}"`;
  const rivals = Map.groupBy(rows, personCaseAndMetricOf);
  for (const row of unreadable) {
    const rival = rivals
      .get(personCaseAndMetricOf(row))
      .find((other) => other.passed !== row.passed && couldReplaceEachOther(row, other));
    if (rival) {
      throw new Error(
        `${describe(row)}: it decides between this row and line ${lineByRow.get(rival)}, so ` +
          `${data.file.timeAdvice}.`,
      );
    }
  }
  const warning =
    `Read ${plural(unreadable.length, "row")} as having no time. ${describe(unreadable[0])}. ` +
    `To use the times, ${data.file.timeAdvice}. `;
  for (const row of unreadable) row.at = "";
  return warning;
}

function personCaseAndMetricOf(row) {
  const caseId = row.id.replace(RUN_OR_OUTPUT_SUFFIX, "").normalize();
  // The short name is the same for "Correctness" and "Correctness [GEval]".
  const [shortMetricName] = metricIdOf(row.metric).split("[");
  return JSON.stringify([personOf(row), caseId, shortMetricName]);
}

/** Returns whether two rows on one case are about the same output, in scopes that overlap. */
function couldReplaceEachOther(row, other) {
  if (!scopesOverlap(row, other)) return false;
  if (row.fingerprint && other.fingerprint) return row.fingerprint === other.fingerprint;
  return row.id.normalize() === other.id.normalize();
}

/** Throws if two rows give opposite verdicts, and no difference in time says which one stands. */
function refuseContradictions(lineByRow) {
  const rows = [...lineByRow.keys()];
  const standing = new Set(standingRows(rows));
  const firstRows = new Map();
  for (const row of rows.filter(hasVerdict)) {
    // Two opposite rows with a time do no harm if a later row has replaced them both.
    if (row.at && !standing.has(row)) continue;
    const { id, metric, fingerprint, judged_on, setup } = row;
    const target = [id, caseFolded(metric), fingerprint, judged_on, setup];
    const key = JSON.stringify([...target, personOf(row), timeOf(row)]);
    if (!firstRows.has(key)) firstRows.set(key, row);
    const first = firstRows.get(key);
    if (first.passed !== row.passed) {
      throw new Error(
        `It both passes and fails "${id}", at line ${lineByRow.get(first)} and line ` +
          `${lineByRow.get(row)}. Keep one of them, or give one a later time.`,
      );
    }
  }
}

/** Returns the text of a file in UTF-8, or in UTF-16 with a byte-order mark. */
async function readText(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  let encoding = "utf-8";
  if (bytes[0] === 0xff) encoding = "utf-16le";
  if (bytes[0] === 0xfe) encoding = "utf-16be";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`It is not valid ${encoding}. Save it as UTF-8.`);
  }
}

/**
 * Yields each row below the header, as the number of its first `line` and its `cells` by column.
 */
function* readTable(text) {
  const lines = text.split(/(?<=\n|\r(?!\n))/); // Each line keeps its ending.
  const header = findHeader(lines);
  const body = lines.slice(header.line).join("");
  for (const { line, values } of splitRows(body, header.delimiter, header.line + 1)) {
    const cells = {};
    for (const name of data.file.columns) {
      const value = values[header.names.indexOf(name)] ?? "";
      cells[name] = value.trim().replace(GUARD, "").trim();
    }
    yield { line, cells };
  }
}

/**
 * Finds the first line that some delimiter splits into columns that include id and label.
 *
 * Other lines, such as a title, may stand above it.
 */
function findHeader(lines) {
  const columnName = (cell) => cell.replaceAll('"', "").trim().toLowerCase().replaceAll(" ", "_");
  for (const [index, text] of lines.slice(0, data.file.headerWithin).entries()) {
    for (const delimiter of DELIMITERS) {
      const names = text.split(delimiter).map(columnName);
      if (names.includes("id") && names.includes("label")) {
        return { line: index + 1, delimiter, names };
      }
    }
  }
  throw new Error("It has no header with the columns id and label.");
}

/** Yields each row of CSV text, as the number of its first `line` and the list of its `values`. */
function* splitRows(text, delimiter, firstLine) {
  const quoted = `"(?<quoted>[^"]*(?:""[^"]*)*)"`;
  const unquoted = `(?![ "])(?<unquoted>[^${delimiter}\\r\\n]*)`;
  const ending = `(?<ending>[${delimiter}]|\\r\\n?|\\n|$)`;
  // With the flag "y", each match must start where the last one ended.
  const nextCell = new RegExp(` *(?:${quoted}|${unquoted})${ending}`, "y");
  let line = firstLine;
  while (nextCell.lastIndex < text.length) {
    const rowStart = nextCell.lastIndex;
    const values = [];
    let cell;
    do {
      cell = nextCell.exec(text)?.groups;
      if (!cell) throw new Error(`It is damaged at line ${line}. Check its quotation marks.`);
      values.push(cell.unquoted ?? cell.quoted.replaceAll('""', '"'));
    } while (cell.ending === delimiter);
    yield { line, values };
    const rowText = text.slice(rowStart, nextCell.lastIndex);
    line += rowText.split(/\r\n?|\n/).length - 1;
  }
}
