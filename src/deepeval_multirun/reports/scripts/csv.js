// The labels file, by the rules of storage/labels.py.

const GUARD = new RegExp(data.file.guard);

function toCsv(labels) {
  const columns = data.file.columns.filter((name) => name !== "by" || labels.some((row) => row.by));
  const rows = labels.map((label) => ({
    ...label,
    label: hasVerdict(label) ? wordFor(label) : "",
  }));
  const lines = [columns, ...rows.map((row) => columns.map((name) => cell(row[name])))];
  return `\ufeff${lines.map((line) => `${line.join(",")}\r\n`).join("")}`;
}

function cell(value = "") {
  let text = value.trim();
  const plainNumber = /^[1-9]\d{0,9}$/.test(text);
  if (GUARD.test(`'${text}`) && !plainNumber) text = `'${text}`;
  return /[",;|\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

async function fromCsv(file) {
  if (file.size > data.file.sizeLimit) {
    throw new Error(`It is over the limit of ${data.file.sizeLimit / 1e6} MB.`);
  }
  const found = new Map();
  for (const [line, row] of table(await decoded(file))) {
    const word = row.label.toLowerCase();
    if (!word && !(row.id && row.note)) continue;
    if (word && !Object.hasOwn(data.file.words, word)) {
      throw new Error(
        `Line ${line} has the label "${row.label.slice(0, 100)}". Give pass or fail.`,
      );
    }
    if (!row.id) throw new Error(`Line ${line} has a label, but no id.`);
    const { label: _, ...cells } = row;
    const passed = word ? data.file.words[word] : null;
    const label = { ...cells, passed, fingerprint: row.fingerprint.toLowerCase() };
    const [first, other] = found.get(subjectOf(label)) ?? [line, label];
    if (disagree(other, label)) {
      throw new Error(`It both passes and fails "${row.id}", at line ${first} and line ${line}.`);
    }
    const note = joined(other.note, label.note);
    found.set(subjectOf(label), [first, { ...(hasVerdict(other) ? other : label), note }]);
  }
  return [...found.values()].map(([, label]) => label);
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
