// The controls for all the labels at once: undoing, exporting, loading and forgetting.

/** Such as "2 labels and 1 note", or nothing. */
function countsOf(rows) {
  const size = rows.filter(hasVerdict).length;
  const notes = rows.filter(saysSomething).length - size;
  const counts = [size && plural(size, "label"), notes && plural(notes, "note")];
  return counts.filter(Boolean).join(" and ");
}

function drawLabelBar() {
  const fresh = labels.hasUnexported();
  $("kept").value = countsOf(labels.standing) || (fresh ? "No labels left" : "");
  if (fresh) $("kept").value += ", not yet exported";
  $("export").disabled = !labels.standing.length;
  $("undo").disabled = !labels.undoable.length;
  $("forget").hidden = !labels.entries.length;
  $("name").textContent = labels.name ? `Labelling as ${labels.name}` : "Your name";
  if (kept.unsaved.size && fresh) {
    say("error", "This browser will not keep labels. Export them before you leave the page.");
  }
  for (const element of document.querySelectorAll(".follows")) element.update();
}

function undo() {
  if (labels.undoable.length) say("", labels.undo());
}

function exportLabels() {
  const href = URL.createObjectURL(new Blob([toCsv(labels.standing)], { type: "text/csv" }));
  h("a", { href, download: "labels.csv" }).click();
  labels.exported();
  const lacking = labels.all.filter((row) => row.isEcho).length;
  if (!lacking) return say("", "Exported.");
  say(
    "error",
    `Exported, without the ${plural(lacking, "label")} that settled this run. To keep your ` +
      "labels file whole, load it here and export again.",
  );
}

/** Says what the `loaded` rows and the log as it was `before` have done to each other. */
function clashesOf(loaded, before) {
  const gist = (row) => subjectOf(row) + JSON.stringify([row.passed, row.note]);
  const now = Map.groupBy(rowsInForce(labels.log), gist);
  const isGone = (row) => !now.get(gist(row))?.some((other) => scopesOverlap(other, row));
  const overridden = rowsInForce(loaded).filter(isGone);
  const replaced = rowsInForce(before).filter((row) => saysSomething(row) && isGone(row));
  return [
    overridden.length > 0 &&
      `This browser has later rows, which override ${plural(overridden.length, "row")} of the ` +
        `file: ${someOf(overridden)}. `,
    replaced.length > 0 && `The file replaced ${countsOf(replaced)} here: ${someOf(replaced)}. `,
  ].filter(Boolean);
}

/** Names the first few rows, such as "refunds (Ann: pass); stores, on Tone (fail)". */
function someOf(rows, shown = 5) {
  const named = (row) => {
    const subject = `${row.id}${row.metric && `, on ${row.metric}`}`.slice(0, 100);
    return `${subject} (${row.by && `${row.by.slice(0, 100)}: `}${wordFor(row)})`;
  };
  const more = rows.length > shown ? ` and ${rows.length - shown} more` : "";
  return rows.slice(0, shown).map(named).join("; ") + more;
}

/** A page that was built again with a file counts as loading it, until something is done on it. */
function tellOfPagesFile() {
  const { entries } = labels;
  if (!data.hasFile || !entries.length || entries.at(-1).version === data.version) return;
  const clashes = clashesOf(data.labels, unionOf(entries));
  if (clashes.length) say("error", "This page was built with a labels file. ", clashes);
}

async function loadLabels() {
  const [file] = $("file").files;
  if (!file) return;
  try {
    const { rows: loaded, warning } = await fromCsv(file);
    const before = labels.log;
    labels.receive(loaded);
    const doubts = [warning, ...clashesOf(loaded, before)];
    const inFile = standingRows(loaded).filter(hasVerdict);
    const here = new Set(outputs.flatMap(placesOf));
    const elsewhere = inFile.filter((row) => !here.has(placeOf(row)));
    const ids = elsewhere.slice(0, 5).map((row) => row.id.slice(0, 100));
    say(
      doubts.some(Boolean) ? "error" : "",
      `Loaded ${plural(inFile.length, "label")}. `,
      doubts,
      ids.length > 0 &&
        `${elsewhere.length} for no output here, kept for export: ${ids.join(", ")}. `,
    );
  } catch (error) {
    say("failed", `Nothing was loaded from ${file.name}. ${error.message}`);
  }
  $("file").value = "";
}

function forgetLabels() {
  const question =
    "Forget the labels and notes that were given or loaded in this browser? This cannot be undone.";
  if (confirm(question)) labels.forget();
}

$("undo").addEventListener("click", undo);
$("export").addEventListener("click", exportLabels);
$("load").addEventListener("click", () => $("file").click());
$("file").addEventListener("change", loadLabels);
$("forget").addEventListener("click", forgetLabels);
document.addEventListener("labels", drawLabelBar);
document.addEventListener("view", tellOfPagesFile, { once: true });
// Another tab has added rows, perhaps while this one was put aside.
addEventListener("storage", () => labels.refresh());
addEventListener("pageshow", (event) => event.persisted && labels.refresh());
addEventListener("beforeunload", (event) => {
  if (kept.unsaved.size && labels.hasUnexported()) event.preventDefault();
});
