// The form that labels an output. One form at a time is aimed at: it is outlined, and the keys act
// on it alone. Giving a label never moves the aim, nor the focus into the note.

let aimed;
let idleLetter = ""; // The last key, if it was a P or an F that had nothing to label.

const wordFor = (row) => (hasVerdict(row) ? (row.passed ? "pass" : "fail") : "no label");
const inWords = (row) => wordFor(row) + (row.note ? ` (${row.note})` : "");

function aimAt(form) {
  idleLetter = "";
  aimed?.classList.remove("aimed");
  aimed = form;
  aimed?.classList.add("aimed");
}

/** A form itself, or else that of the output which `element` is in: its whole one, if any. */
function formAround(element) {
  const around = element.closest(".label, .holder");
  if (!around || around.matches(".label")) return around;
  const own = [...around.querySelectorAll(".label")].filter((f) => f.closest(".holder") === around);
  return own.find((form) => form.matches(".whole")) ?? own[0];
}

/** The aimed form, if its buttons can be seen. Nobody should label what they are not looking at. */
function formInSight() {
  // On a narrow screen the form does not float, so a key fetches it while its output can be seen.
  if (aimed?.matches(".whole") && getComputedStyle(aimed).position !== "sticky") {
    const { top, bottom } = aimed.closest(".holder").getBoundingClientRect();
    if (bottom > 0 && top < innerHeight) aimed.scrollIntoView({ block: "nearest" });
  }
  const box = aimed?.checkVisibility() && aimed.querySelector("button").getBoundingClientRect();
  const there = box && document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
  return there && aimed.contains(there) ? aimed : null;
}

/** P and F never change a label, since they may be the first letter of a note on it. */
function labelByKey(form, passed, letter) {
  if (!form.isLabelled()) return form.give(passed);
  idleLetter = letter;
  say("error", "This has a label already. To change it, press X first.");
}

/** Someone has begun to write, and the rest of their words must not be taken for keys. */
function beginNote(firstLetter) {
  const note = formInSight()?.note;
  if (!note) return;
  say("");
  note.focus();
  const gap = /\S$/.test(note.value) ? " " : "";
  note.setRangeText(gap + firstLetter, note.value.length, note.value.length, "end");
}

/** An element that `update` keeps in step with the labels. */
function following(element, update) {
  element.classList.add("follows");
  update();
  return Object.assign(element, { update });
}

function labelTag(item) {
  const tag = h("span.tag.person", {});
  return following(tag, () => {
    const passed = item.key ? personsVerdict(item) : undefined;
    const words = [
      within(item).some(peopleDiffer) && "people differ",
      passed !== undefined && `labelled ${wordFor({ passed })}`,
      isLabelled(item) && "has labels",
      within(item).flatMap(labelsOn).length > 0 && "has a note",
    ];
    fill(tag, words.find(Boolean));
  });
}

/** For the whole output, or for one of its `series`. */
function labelForm(output, series, letter) {
  const metric = series?.metric ?? "";
  const subject = [series?.name, letter, nameOf(output)].filter(Boolean).join(" of ");
  const note = h("textarea", { rows: 1, placeholder: "Note", "aria-label": "Note" });
  const asNamed = (action) => withName(action, () => form.update());
  note.addEventListener("focus", () => withName(() => note.focus()));
  note.addEventListener("input", () => {
    const text = note.value;
    asNamed(() => {
      labels.writeNote(output, metric, text);
      form.update();
    });
  });
  const give = (passed) =>
    asNamed(() => {
      if (passed === null && !isLabelled()) return; // What was shown is not this person's.
      const verb = passed === null ? "cleared" : passed ? "passed" : "failed";
      say("", `You ${verb} ${subject}.`);
      labels.give(output, metric, passed, subject);
    });
  const isLabelled = () => labels.own(output, metric).some(hasVerdict);
  const button = (selector, words, key, passed) => {
    const onclick = () => {
      form.focus({ preventScroll: true });
      give(passed);
    };
    // Taking the focus aims at the form, which may move it from under a button that is still down.
    const onmousedown = (event) => event.preventDefault();
    return h(selector, { onclick, onmousedown }, words, h("kbd", { "aria-hidden": true }, key));
  };
  const pass = button("button.passed", "Pass", "P", true);
  const fail = button("button.failed", "Fail", "F", false);
  const clear = button("button", "Clear", "X", null);
  const caveat = h("p.quiet", {});
  const form = h(
    series ? "div.label" : "div.label.whole",
    { role: "group", "aria-label": `Your label for ${subject}`, tabindex: -1 },
    h("span.quiet", {}, h("bdi", {}, series ? `${series.name} alone` : (letter ?? nameOf(output)))),
    [pass, fail, clear, note, caveat],
  );
  return following(Object.assign(form, { give, note, isLabelled }), () => {
    const row = summaryOf(labels.own(output, metric));
    pass.setAttribute("aria-pressed", row.passed === true);
    fail.setAttribute("aria-pressed", row.passed === false);
    clear.disabled = !isLabelled();
    // A row's note is trimmed, and the space that was just typed must stay.
    if (note.value.trim() !== row.note) note.value = row.note;
    const overruled = hasVerdict(row) && !series && personsVerdict(output) === !row.passed;
    fill(
      caveat,
      hasVerdict(row) &&
        !row.fingerprint &&
        "This label has no fingerprint, so it settles nothing. ",
      hasVerdict(row) &&
        coveredBy(row, output).some((each) => hasLapsed(row, each)) &&
        "This label settles no metric whose criteria differ from those that it was given under. ",
      overruled && "The labels of single metrics overrule this one.",
    );
  });
}

/** What other people made of an output. It stands with the votes, and is hidden when they are. */
function othersLabels(output) {
  const list = h("div", {});
  return following(list, () => {
    const rows = labelsOn(output).filter((row) => !labels.isMine(row));
    const author = (row) => (row.isEcho ? "Settled this run" : row.by || "No name");
    const line = (row) =>
      paragraph(`${author(row)}${row.metric && `, on ${row.metric}`}: ${inWords(row)}`);
    const title = peopleDiffer(output) ? "People differ on this output" : "Other people's labels";
    fill(list, rows.length > 0 && side("person", title, rows.map(line)));
  });
}
