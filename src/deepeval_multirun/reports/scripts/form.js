// The form that labels an output, and the other elements that show its labels.
//
// One form at a time is active. It is outlined, and the keyboard's shortcuts act on it alone.
// Giving a label never makes another form active, and never moves the focus into the note.
//
// In the DOM a form has the class "label", and also "whole" if it is for a whole output and not for
// one metric. The element that holds one case or output, with its forms, has the class "holder".

let activeForm = null;

/** The last key, if it was a P or an F that changed nothing. It may be the start of a note. */
let unusedLetter = "";

function activateForm(form) {
  unusedLetter = "";
  activeForm?.classList.remove("aimed");
  activeForm = form;
  activeForm?.classList.add("aimed");
}

/** Returns the form that `node` is in, or else the main form of the output that it is in. */
function formFor(node) {
  const container = node.closest(".label, .holder");
  if (!container) return null;
  if (container.matches(".label")) return container;
  const allForms = [...container.querySelectorAll(".label")];
  const ownForms = allForms.filter((form) => form.closest(".holder") === container);
  return ownForms.find((form) => form.matches(".whole")) ?? ownForms[0];
}

/**
 * Returns the active form if its buttons can be seen, so that nobody labels what they cannot see.
 */
function activeFormInSight() {
  if (!activeForm) return null;
  // On a narrow screen the form is not sticky, so a key scrolls to it while its output can be seen.
  if (activeForm.matches(".whole") && getComputedStyle(activeForm).position !== "sticky") {
    const { top, bottom } = activeForm.closest(".holder").getBoundingClientRect();
    if (bottom > 0 && top < innerHeight) activeForm.scrollIntoView({ block: "nearest" });
  }
  if (!activeForm.checkVisibility()) return null;
  // The first button may be off the screen, or covered by a bar.
  const { x, y, width, height } = activeForm.querySelector("button").getBoundingClientRect();
  const topmost = document.elementFromPoint(x + width / 2, y + height / 2);
  return activeForm.contains(topmost) ? activeForm : null;
}

/** Handles the keys P and F. They never change a label, as they may be a note's first letter. */
function labelByKey(form, passed, letter) {
  if (form.hasMyVerdict()) {
    unusedLetter = letter;
    showMessage("error", "This has a label already. To change it, press X first.");
  } else {
    form.setVerdict(passed);
  }
}

/** Moves the focus to the note once someone starts typing, so their words are no shortcuts. */
function beginNote(firstLetter) {
  const note = activeFormInSight()?.note;
  if (!note) return;
  clearMessage();
  note.focus();
  const gap = /\S$/.test(note.value) ? " " : "";
  note.setRangeText(gap + firstLetter, note.value.length, note.value.length, "end");
}

/** Calls `update` now and whenever the labels change, for as long as `node` is on the page. */
function followingLabels(node, update) {
  node.classList.add("follows");
  node.update = update;
  update();
  return node;
}

function updateNodesFollowingLabels() {
  for (const node of document.querySelectorAll(".follows")) node.update();
}

/** Returns the tag in an item's heading that sums up its labels. */
function labelTag(item) {
  const tag = element("span.tag.person", {});
  return followingLabels(tag, () => setChildren(tag, labelTagText(item)));
}

function labelTagText(item) {
  if (withParts(item).some(peopleDiffer)) return "people differ";
  const passed = item.key ? myVerdictOn(item) : null;
  if (passed !== null) return `labelled ${verdictWord({ passed })}`;
  if (isLabelled(item)) return "has labels";
  if (withParts(item).flatMap(labelsOn).length > 0) return "has a note";
  return "";
}

/**
 * Returns the form that labels a whole output, or one of its `series`.
 *
 * A `title`, such as "Output A", is shown in place of the output's name. For the keyboard's
 * shortcuts, the form has the members `setVerdict`, `hasMyVerdict` and `note`.
 */
function labelForm(output, series, title) {
  const metric = series?.metric ?? "";
  const description = [series?.name, title, nameOf(output)].filter(Boolean).join(" of ");
  const caption = series ? `${series.name} alone` : (title ?? nameOf(output));

  const note = element("textarea", { rows: 1, placeholder: "Note", "aria-label": "Note" });
  const passButton = verdictButton("button.passed", "Pass", "P", true);
  const failButton = verdictButton("button.failed", "Fail", "F", false);
  const clearButton = verdictButton("button", "Clear", "X", null);
  const caveats = element("p.quiet", {});
  const form = element(
    series ? "div.label" : "div.label.whole",
    { role: "group", "aria-label": `Your label for ${description}`, tabindex: -1 },
    element("span.quiet", {}, element("bdi", {}, caption)),
    [passButton, failButton, clearButton, note, caveats],
  );

  function verdictButton(selector, text, shortcut, passed) {
    const onclick = () => {
      form.focus({ preventScroll: true });
      setVerdict(passed);
    };
    // Taking the focus activates the form, which may move it from under a button that is still
    // down.
    const onmousedown = (event) => event.preventDefault();
    const hint = element("kbd", { "aria-hidden": true }, shortcut);
    return element(selector, { onclick, onmousedown }, text, hint);
  }

  function hasMyVerdict() {
    return labels.mineOn(output, metric).some(hasVerdict);
  }

  function setVerdict(passed) {
    withName(() => {
      // Once the name is known, the label that was shown may turn out to be someone else's.
      if (passed === null && !hasMyVerdict()) return;
      showMessage("", `You ${pastTenseOf(passed)} ${description}.`);
      labels.setVerdict(output, metric, passed, description);
    }, update);
  }

  function saveNote() {
    const text = note.value;
    withName(() => {
      labels.setNote(output, metric, text);
      update();
    }, update);
  }

  function update() {
    const row = combinedRow(labels.mineOn(output, metric));
    passButton.setAttribute("aria-pressed", row.passed === true);
    failButton.setAttribute("aria-pressed", row.passed === false);
    clearButton.disabled = !hasMyVerdict();
    // A row's note is trimmed, and a space that was just typed must stay.
    if (note.value.trim() !== row.note) note.value = row.note;
    setChildren(caveats, caveatsOf(row, output, series));
  }

  note.addEventListener("focus", () => withName(() => note.focus()));
  note.addEventListener("input", saveNote);
  Object.assign(form, { setVerdict, hasMyVerdict, note });
  return followingLabels(form, update);
}

function pastTenseOf(passed) {
  if (passed === null) return "cleared";
  return passed ? "passed" : "failed";
}

/** Returns the reasons why a label may not have the effect that its author expects. */
function caveatsOf(row, output, formsSeries) {
  if (!hasVerdict(row)) return [];
  const caveats = [];
  if (!row.fingerprint) caveats.push("This label has no fingerprint, so it settles nothing. ");
  if (seriesCoveredBy(row, output).some((series) => hasLapsed(row, series))) {
    caveats.push(
      "This label settles no metric whose criteria differ from those that it was given under. ",
    );
  }
  const oppositeVerdict = !row.passed;
  if (!formsSeries && myVerdictOn(output) === oppositeVerdict) {
    caveats.push("The labels of single metrics overrule this one.");
  }
  return caveats;
}

/**
 * Returns the list of other people's labels. It goes with the votes, and is hidden when they are.
 */
function otherPeoplesLabels(output) {
  const list = element("div", {});
  return followingLabels(list, () => {
    const rows = labelsOn(output).filter((row) => !labels.isMine(row));
    const title = peopleDiffer(output) ? "People differ on this output" : "Other people's labels";
    setChildren(list, rows.length > 0 && titledBox("person", title, rows.map(labelLine)));
  });
}

/** Returns a line such as "Ann, on Tone: fail (too curt)". */
function labelLine(row) {
  const author = row.isFromResults ? "Settled this run" : row.by || "No name";
  const metric = row.metric ? `, on ${row.metric}` : "";
  const note = row.note ? ` (${row.note})` : "";
  return paragraph(`${author}${metric}: ${verdictWord(row)}${note}`);
}
