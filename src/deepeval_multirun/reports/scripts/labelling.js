// The bar that acts on all the labels at once: undoing, exporting, loading and forgetting.

const ROWS_NAMED_IN_A_MESSAGE = 5;

/** Returns a text such as "2 labels and 1 note", or "" if the rows have neither. */
function describeCounts(rows) {
  const labelCount = rows.filter(hasVerdict).length;
  const noteCount = rows.filter(hasVerdictOrNote).length - labelCount;
  const counts = [];
  if (labelCount > 0) counts.push(plural(labelCount, "label"));
  if (noteCount > 0) counts.push(plural(noteCount, "note"));
  return counts.join(" and ");
}

/** Names the first few rows, as in "refunds (Ann: pass); stores, on Tone (fail) and 3 more". */
function describeRows(rows) {
  const named = rows.slice(0, ROWS_NAMED_IN_A_MESSAGE).map((row) => {
    const target = row.metric ? `${row.id}, on ${row.metric}` : row.id;
    const author = row.by ? `${excerpt(row.by)}: ` : "";
    return `${excerpt(target)} (${author}${verdictWord(row)})`;
  });
  const others = rows.length - named.length;
  return others > 0 ? `${named.join("; ")} and ${others} more` : named.join("; ");
}

/**
 * Returns whether some labels are neither in a file nor stored, and would be lost with the page.
 */
function labelsCouldBeLost() {
  return storedLog.unsaved.size > 0 && labels.hasUnexported();
}

function drawLabelBar() {
  const counts = describeCounts(labels.standing);
  if (labels.hasUnexported()) {
    byId("kept").value = `${counts || "No labels left"}, not yet exported`;
  } else {
    byId("kept").value = counts;
  }
  byId("export").disabled = labels.standing.length === 0;
  byId("undo").disabled = labels.undoStack.length === 0;
  byId("forget").hidden = labels.entries.length === 0;
  byId("name").textContent = labels.name ? `Labelling as ${labels.name}` : "Your name";
  if (labelsCouldBeLost()) {
    showMessage(
      "error",
      "This browser will not keep labels. Export them before you leave the page.",
    );
  }
}

function undo() {
  if (labels.undoStack.length > 0) showMessage("", labels.undo());
}

function exportLabels() {
  const file = new Blob([toCsv(labels.standing)], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(file), download: "labels.csv" }).click();
  labels.markExported();
  const leftOut = labels.fromResults.length;
  if (leftOut === 0) {
    showMessage("", "Exported.");
    return;
  }
  showMessage(
    "error",
    `Exported, without the ${plural(leftOut, "label")} that settled this run. To keep your ` +
      "labels file whole, load it here and export again.",
  );
}

/**
 * Returns a sentence on the file's rows that the browser's override, and one on the reverse.
 *
 * Call it after the `loaded` rows have been added to `logBefore`. With no clash, the list is empty.
 */
function describeClashes(loaded, logBefore) {
  const contentOf = (row) => subjectOf(row) + JSON.stringify([row.passed, row.note]);
  const inForceByContent = Map.groupBy(rowsInForce(labels.log), contentOf);
  const hasGivenWay = (row) => {
    const sameContent = inForceByContent.get(contentOf(row)) ?? [];
    return !sameContent.some((other) => scopesOverlap(other, row));
  };
  const overridden = rowsInForce(loaded).filter(hasGivenWay);
  const replaced = rowsInForce(logBefore).filter(hasVerdictOrNote).filter(hasGivenWay);
  const sentences = [];
  if (overridden.length > 0) {
    sentences.push(
      `This browser has later rows, which override ${plural(overridden.length, "row")} of the ` +
        `file: ${describeRows(overridden)}. `,
    );
  }
  if (replaced.length > 0) {
    sentences.push(
      `The file replaced ${describeCounts(replaced)} here: ${describeRows(replaced)}. `,
    );
  }
  return sentences;
}

/**
 * Reports clashes between the browser's rows and a labels file that the page was built with.
 *
 * Such a page counts as loading the file each time that it opens, until something is done on it.
 */
function reportClashesWithPagesFile() {
  const lastEntry = labels.entries.at(-1);
  if (!data.hasFile || !lastEntry || lastEntry.version === data.version) return;
  const clashes = describeClashes(data.labels, distinctRowsOf(labels.entries));
  if (clashes.length > 0) showMessage("error", "This page was built with a labels file. ", clashes);
}

/**
 * Returns a sentence on the rows that are about no output on this page, or "" if there are none.
 */
function describeUnmatched(rows) {
  const keysOnThisPage = new Set(OUTPUTS.flatMap(lookupKeysOf));
  const unmatched = rows.filter((row) => !keysOnThisPage.has(lookupKeyOf(row)));
  if (unmatched.length === 0) return "";
  const ids = unmatched.slice(0, ROWS_NAMED_IN_A_MESSAGE).map((row) => excerpt(row.id));
  return `${unmatched.length} for no output here, kept for export: ${ids.join(", ")}. `;
}

async function loadLabels() {
  const [file] = byId("file").files;
  if (!file) return;
  try {
    const { rows, warning } = await fromCsv(file);
    const logBefore = labels.log;
    labels.addFromFile(rows);
    const warnings = [warning, ...describeClashes(rows, logBefore)].filter(Boolean);
    const verdicts = standingRows(rows).filter(hasVerdict);
    showMessage(
      warnings.length > 0 ? "error" : "",
      `Loaded ${plural(verdicts.length, "label")}. `,
      warnings,
      describeUnmatched(verdicts),
    );
  } catch (error) {
    showMessage("failed", `Nothing was loaded from ${file.name}. ${error.message}`);
  }
  byId("file").value = ""; // Otherwise choosing the same file again would be no change.
}

function forgetLabels() {
  const question =
    "Forget the labels and notes that were given or loaded in this browser? This cannot be undone.";
  if (confirm(question)) labels.forget();
}

byId("undo").addEventListener("click", undo);
byId("export").addEventListener("click", exportLabels);
byId("load").addEventListener("click", () => byId("file").click());
byId("file").addEventListener("change", loadLabels);
byId("forget").addEventListener("click", forgetLabels);
document.addEventListener("labelschange", drawLabelBar);
document.addEventListener("labelschange", updateNodesFollowingLabels);
document.addEventListener("viewchange", reportClashesWithPagesFile, { once: true });

// Another tab may add rows, also while the browser has this page suspended in its history.
addEventListener("storage", () => labels.refresh());
addEventListener("pageshow", (event) => {
  if (event.persisted) labels.refresh();
});
addEventListener("beforeunload", (event) => {
  if (labelsCouldBeLost()) event.preventDefault();
});
