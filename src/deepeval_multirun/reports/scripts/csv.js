// The labels file, by the rules of storage/labels.py.

const GUARD = new RegExp(data.file.guard);

function toCsv(rows) {
  const { columns } = data.file;
  const lineOf = (row) => {
    const texts = { ...row, label: hasVerdict(row) ? wordFor(row) : "" };
    return columns.map((name) => cell(texts[name]));
  };
  const lines = [columns, ...rows.map(lineOf)];
  return `\ufeff${lines.map((line) => `${line.join(",")}\r\n`).join("")}`;
}

function cell(value = "") {
  let text = value.trim();
  const plainNumber = /^[1-9]\d{0,9}$/.test(text);
  if (GUARD.test(`'${text}`) && !plainNumber) text = `'${text}`;
  return /[",;|\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** Gives the file's `rows`, and a `warning` if some of its times could not be read. */
async function fromCsv(file) {
  if (file.size > data.file.sizeLimit) {
    throw new Error(`It is over the limit of ${data.file.sizeLimit / 1e6} MB.`);
  }
  const lineOf = new Map();
  for (const [line, cells] of table(await decoded(file))) {
    const row = rowFrom(cells, line);
    if (row) lineOf.set(row, line);
  }
  const warning = dropUnreadableTimes(lineOf);
  refuseContradictions(lineOf);
  return { rows: [...lineOf.keys()].filter((row) => saysSomething(row) || row.at), warning };
}

/** Gives null for a row that says nothing, such as one that is still to be labelled. */
function rowFrom({ label, ...cells }, line) {
  const word = label.toLowerCase();
  if (!word && !(cells.id && (cells.note || cells.at))) return null;
  if (word && !Object.hasOwn(data.file.words, word)) {
    throw new Error(`Line ${line} has the label "${label.slice(0, 100)}". Give pass or fail.`);
  }
  if (!cells.id) throw new Error(`Line ${line} has a label, but no id.`);
  const passed = word ? data.file.words[word] : null;
  return { ...cells, passed, fingerprint: cells.fingerprint.toLowerCase() };
}

/**
 * An older file may have a column named at of its own. So a time that cannot be read counts as none,
 * unless it would decide which of a person's rows stands. Gives the warning, if there is such a time.
 */
function dropUnreadableTimes(lineOf) {
  const unread = [...lineOf.keys()].filter((row) => Number.isNaN(timeOf(row)));
  if (!unread.length) return "";
  const personCaseAndMetric = (row) => {
    const id = row.id.replace(REPEAT, "").normalize();
    return JSON.stringify([personOf(row), id, metricIdOf(row.metric).split("[")[0]]);
  };
  const areOfOneOutput = (row, other) =>
    scopesOverlap(row, other) &&
    (row.fingerprint && other.fingerprint
      ? row.fingerprint === other.fingerprint
      : row.id.normalize() === other.id.normalize());
  const where = (row) => `Line ${lineOf.get(row)} has the time "${row.at.slice(0, 100)}"`;
  const alike = Map.groupBy(lineOf.keys(), personCaseAndMetric);
  for (const row of unread) {
    const rival = alike
      .get(personCaseAndMetric(row))
      .find((other) => other.passed !== row.passed && areOfOneOutput(row, other));
    if (rival) {
      throw new Error(
        `${where(row)}: it decides between this row and line ${lineOf.get(rival)}, so ` +
          `${data.file.timeAdvice}.`,
      );
    }
  }
  const warning =
    `Read ${plural(unread.length, "row")} as having no time. ${where(unread[0])}. ` +
    `To use the times, ${data.file.timeAdvice}. `;
  for (const row of unread) row.at = "";
  return warning;
}

/** Nothing says which of two opposite rows stands if they have no time, or the same one. */
function refuseContradictions(lineOf) {
  const rows = [...lineOf.keys()];
  const standing = new Set(standingRows(rows));
  const firsts = new Map();
  for (const row of rows.filter((each) => hasVerdict(each) && (!each.at || standing.has(each)))) {
    const { id, metric, fingerprint, judged_on, setup } = row;
    const about = [id, folded(metric), fingerprint, judged_on, setup, personOf(row), timeOf(row)];
    const subject = JSON.stringify(about);
    const first = firsts.get(subject) ?? row;
    firsts.set(subject, first);
    if (first.passed !== row.passed) {
      throw new Error(
        `It both passes and fails "${id}", at line ${lineOf.get(first)} and line ` +
          `${lineOf.get(row)}. Keep one of them, or give one a later time.`,
      );
    }
  }
}

async function decoded(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { 0xff: "utf-16le", 0xfe: "utf-16be" }[bytes[0]] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`It is not valid ${encoding}. Save it as UTF-8.`);
  }
}

/** The rows below the header, each with its line's number. A title may stand above it. */
function* table(text) {
  const lines = text.split(/(?<=\n|\r(?!\n))/);
  for (const [above, header] of lines.slice(0, data.file.headerWithin).entries()) {
    for (const delimiter of ",;\t|") {
      const names = header
        .split(delimiter)
        .map((name) => name.replaceAll('"', "").trim().toLowerCase().replaceAll(" ", "_"));
      if (!names.includes("id") || !names.includes("label")) continue;
      for (const [line, cells] of rows(lines.slice(above + 1).join(""), delimiter, above + 2)) {
        const value = (name) => (cells[names.indexOf(name)] ?? "").trim().replace(GUARD, "").trim();
        yield [line, Object.fromEntries(data.file.columns.map((name) => [name, value(name)]))];
      }
      return;
    }
  }
  throw new Error("It has no header with the columns id and label.");
}

function* rows(text, delimiter, line) {
  const field = new RegExp(
    ` *(?:"([^"]*(?:""[^"]*)*)"|(?![ "])([^${delimiter}\\r\\n]*))([${delimiter}]|\\r\\n?|\\n|$)`,
    "y",
  );
  while (field.lastIndex < text.length) {
    const [start, cells] = [field.lastIndex, []];
    for (let end = delimiter; end === delimiter;) {
      const found = field.exec(text);
      if (!found) throw new Error(`It is damaged at line ${line}. Check its quotation marks.`);
      cells.push(found[1]?.replaceAll('""', '"') ?? found[2]);
      end = found[3];
    }
    yield [line, cells];
    line += text.slice(start, field.lastIndex).split(/\r\n?|\n/).length - 1;
  }
}
