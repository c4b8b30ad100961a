// The form that labels an output. One form at a time is aimed at: it is outlined, and the keys act
// on it alone. Giving a label never moves the aim, so whatever is typed next belongs to that label.

let aimed;

const wordFor = (row) => (hasVerdict(row) ? (row.passed ? "pass" : "fail") : "no label");
const inWords = (row) => wordFor(row) + (row.note ? ` (${row.note})` : "");

function aimAt(form) {
  aimed?.classList.remove("aimed");
  aimed = form;
  aimed?.classList.add("aimed");
}

/** A form itself, or else that of the output which `element` is in: for all of it, if it has one. */
function formAround(element) {
  const around = element.closest(".label, .holder");
  if (!around || around.matches(".label")) return around;
  const own = [...around.querySelectorAll(".label")].filter((f) => f.closest(".holder") === around);
  return own.find((form) => form.matches(".whole")) ?? own[0];
}

/** The aimed form, if its buttons can be seen. Nobody should label what they are not looking at. */
function formInSight() {
  const box = aimed?.checkVisibility() && aimed.querySelector("button").getBoundingClientRect();
  const there = box && document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
  return there && aimed.contains(there) ? aimed : null;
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
    const noted = within(item).flatMap(labelsOn).length > 0 && "has a note";
    const some = isLabelled(item) ? "has labels" : noted;
    fill(tag, passed === undefined ? some : `labelled ${wordFor({ passed })}`);
  });
}

/** For the whole output, or for one of its `series`. */
function labelForm(output, series, letter) {
  const metric = series?.metric ?? "";
  const subject = [series?.name, letter, nameOf(output)].filter(Boolean).join(" of ");
  const note = h("textarea", { rows: 1, placeholder: "Note", "aria-label": "Note" });
  note.addEventListener("input", () => labels.give(output, metric, { note: note.value }));
  const give = (passed) => {
    const verb = passed === null ? "cleared" : passed ? "passed" : "failed";
    say("", `You ${verb} ${subject}.`);
    labels.give(output, metric, { passed }, `the label of ${subject}`);
  };
  const button = (selector, words, key, passed) => {
    const onclick = (event) => {
      give(passed);
      // On a touch screen that would raise a keyboard over the page.
      (passed === null || event.pointerType === "touch" ? form : note).focus({
        preventScroll: true,
      });
    };
    return h(selector, { onclick }, words, key && h("kbd", { "aria-hidden": true }, key));
  };
  const pass = button("button.passed", "Pass", "P", true);
  const fail = button("button.failed", "Fail", "F", false);
  const clear = button("button", "Clear", "", null);
  const caveat = h("p.quiet", {});
  const form = h(
    series ? "div.label" : "div.label.whole",
    { role: "group", "aria-label": `Your label for ${subject}`, tabindex: -1 },
    h("span.quiet", {}, h("bdi", {}, series ? `${series.name} alone` : (letter ?? nameOf(output)))),
    [pass, fail, clear, note, caveat],
  );
  return following(Object.assign(form, { give, note }), () => {
    const [row] = labels.own(output, metric);
    pass.setAttribute("aria-pressed", row?.passed === true);
    fail.setAttribute("aria-pressed", row?.passed === false);
    clear.disabled = !hasVerdict(row);
    if (note.value !== (row?.note ?? "")) note.value = row?.note ?? "";
    const overruled = hasVerdict(row) && !series && personsVerdict(output) === !row.passed;
    fill(
      caveat,
      hasVerdict(row) &&
        !row.fingerprint &&
        "This label has no fingerprint, so it settles nothing. ",
      overruled && "The labels of single metrics overrule this one.",
    );
  });
}

/** What other people made of an output. It stands with the votes, and is hidden when they are. */
function othersLabels(output) {
  const list = h("div", {});
  return following(list, () => {
    const rows = labelsOn(output).filter((row) => personOf(row) !== personOf(labels.kept));
    const line = (row) =>
      paragraph(`${row.by || "No name"}${row.metric && `, on ${row.metric}`}: ${inWords(row)}`);
    fill(list, rows.length > 0 && side("person", "Other people's labels", rows.map(line)));
  });
}
