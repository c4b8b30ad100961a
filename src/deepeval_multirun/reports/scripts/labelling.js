// The controls for all the labels at once: undoing, exporting, loading, and the open questions.

const QUESTIONS_AT_ONCE = 20;

function drawLabelBar() {
  const size = labels.all.filter(hasVerdict).length;
  const notes = labels.all.length - size;
  const counts = [size && plural(size, "label"), notes && plural(notes, "note")].filter(Boolean);
  const fresh = counts.length > 0 && labels.kept.unexported.length > 0;
  $("kept").value = counts.join(" and ") + (fresh ? ", not yet exported" : "");
  $("export").disabled = !labels.all.length;
  $("undo").disabled = !labels.undoable.length;
  $("forget").hidden = !Object.keys(labels.kept.changes).length;
  $("by").value = labels.kept.by;
  if (labels.unsafe && fresh) {
    say("error", "This browser will not keep labels. Export them before you leave the page.");
  }
  drawQuestions();
  for (const element of document.querySelectorAll(".follows")) element.update();
}

function drawQuestions() {
  const questions = labels.questions();
  const choice = (asked, side, words) =>
    h("button", { onclick: () => labels.answer(asked, side) }, words);
  const line = (question) => {
    const { mine, theirs } = question;
    const bare = mine.fingerprint !== theirs.fingerprint;
    const whose = personOf(mine) === personOf(labels.kept) ? "Mine" : "This page's";
    return h(
      "p",
      {},
      h("a", { href: linkTo({ case: mine.id }) }, h("code", {}, mine.id), ` ${mine.metric}`),
      mine.by && `by ${mine.by}`,
      choice([question], "mine", `${bare ? "This output's row" : whose}: ${inWords(mine)}`),
      choice(
        [question],
        "theirs",
        `${bare ? "A row with no fingerprint" : "The file's"}: ${inWords(theirs)}`,
      ),
    );
  };
  const all = labels.kept.questions;
  fill(
    $("questions"),
    h("h2", {}, `Which is right? Two rows differ for ${plural(questions.length, "label")}`),
    all.length > 0 &&
      h(
        "p.quiet",
        {},
        "Until you choose, an export has the file's label, or yours if it has none.",
      ),
    questions.slice(0, QUESTIONS_AT_ONCE).map(line),
    all.length > 1 &&
      h(
        "p",
        {},
        choice(all, "mine", "Keep all of mine"),
        choice(all, "theirs", "Take all the file's"),
      ),
  ).hidden = !questions.length;
}

function undo() {
  if (labels.undoable.length) say("", `Undid ${labels.undo()}.`);
}

function exportLabels() {
  const href = URL.createObjectURL(new Blob([toCsv(labels.all)], { type: "text/csv" }));
  h("a", { href, download: "labels.csv" }).click();
  labels.write({ unexported: [] });
  const open = labels.questions().length;
  say(open ? "error" : "", "Exported. ", open > 0 && `${plural(open, "question")} still open.`);
}

async function loadLabels() {
  const [file] = $("file").files;
  if (!file) return;
  try {
    const loaded = await fromCsv(file);
    labels.receive(loaded, labels.all, `the loading of ${file.name}`);
    const here = new Set(outputs.flatMap(labelsOn).map(targetOf));
    const elsewhere = loaded.filter((row) => !here.has(targetOf(row)));
    const ids = elsewhere.slice(0, 5).map((row) => row.id.slice(0, 100));
    const open = labels.questions().length;
    say(
      open ? "error" : "",
      `Loaded ${plural(loaded.filter(hasVerdict).length, "label")}. `,
      ids.length > 0 &&
        `${elsewhere.length} for no output here, kept for export: ${ids.join(", ")}. `,
      open > 0 && `Choose between two rows for ${plural(open, "label")}.`,
    );
    if (open) $("questions").scrollIntoView();
  } catch (error) {
    say("failed", `Nothing was loaded from ${file.name}. ${error.message}`);
  }
  $("file").value = "";
}

function forgetLabels() {
  if (!confirm("Forget the labels and notes that were given or loaded in this browser?")) return;
  const subjects = Object.keys(labels.kept.changes);
  const asGiven = Object.fromEntries(subjects.map((subject) => [subject, given.get(subject)]));
  labels.change(asGiven, "Forget", { changes: {}, unexported: [], questions: [] });
}

$("undo").addEventListener("click", undo);
$("export").addEventListener("click", exportLabels);
$("load").addEventListener("click", () => $("file").click());
$("file").addEventListener("change", loadLabels);
$("forget").addEventListener("click", forgetLabels);
$("by").addEventListener("change", () => labels.sign($("by").value.trim()));
document.addEventListener("labels", drawLabelBar);
addEventListener("storage", () => {
  labels.read(); // Another tab has given one.
  document.dispatchEvent(new Event("labels"));
});
addEventListener("beforeunload", (event) => {
  if (labels.unsafe && labels.kept.unexported.length) event.preventDefault();
});
