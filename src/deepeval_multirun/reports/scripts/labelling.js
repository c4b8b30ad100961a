// The controls for all the labels at once: undoing, exporting, loading and forgetting.

function drawLabelBar() {
  const size = labels.all.filter(hasVerdict).length;
  const notes = labels.all.filter(saysSomething).length - size;
  const counts = [size && plural(size, "label"), notes && plural(notes, "note")].filter(Boolean);
  const fresh = labels.hasUnexported();
  $("kept").value = counts.join(" and ") || (fresh ? "No labels left" : "");
  if (fresh) $("kept").value += ", not yet exported";
  $("export").disabled = !labels.all.length;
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
  const href = URL.createObjectURL(new Blob([toCsv(labels.all)], { type: "text/csv" }));
  h("a", { href, download: "labels.csv" }).click();
  labels.exported();
  say("", "Exported.");
}

async function loadLabels() {
  const [file] = $("file").files;
  if (!file) return;
  try {
    const loaded = await fromCsv(file);
    labels.receive(loaded);
    const inFile = standingRows(loaded).filter(hasVerdict);
    const standing = new Set(labels.all.map(identityOf));
    const replaced = inFile.filter((row) => !standing.has(identityOf(row)));
    const here = new Set(outputs.flatMap(placesOf));
    const elsewhere = inFile.filter((row) => !here.has(placeOf(row)));
    const ids = elsewhere.slice(0, 5).map((row) => row.id.slice(0, 100));
    say(
      "",
      `Loaded ${plural(inFile.length, "label")}. `,
      replaced.length > 0 && `For ${replaced.length} of them, a later row stands. `,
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
// Another tab has added rows, perhaps while this one was put aside.
addEventListener("storage", () => labels.refresh());
addEventListener("pageshow", (event) => event.persisted && labels.refresh());
addEventListener("beforeunload", (event) => {
  if (kept.unsaved.size && labels.hasUnexported()) event.preventDefault();
});
