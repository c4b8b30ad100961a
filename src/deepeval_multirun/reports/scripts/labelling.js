// The controls that give, export and load labels.

const outputs = new Map(
  data.cases
    .flatMap(within)
    .filter((item) => data.firsts[item.key] === (item.id ?? ""))
    .map((item) => [item.key, item]),
);

/** An element that `update` keeps in step with the labels. */
function following(element, update) {
  element.classList.add("follows");
  update();
  return Object.assign(element, { update });
}

function labelTag(item) {
  const tag = h("span.tag.person", {});
  return following(tag, () => {
    const said = item.key ? personsVerdict(item) : undefined;
    const some = within(item).some((each) => labelsOn(each).length);
    fill(tag, said === undefined ? some && "has labels" : `labelled ${said ? "pass" : "fail"}`);
  });
}

/** For the whole output, or for one of its `series`. It sends a "labelled" event for the whole. */
function labelForm(output, series) {
  const metric = series?.metric ?? "";
  const current = () => labels.of(output, metric);
  const note = h("textarea", { rows: 1, placeholder: "Note", "aria-label": "Note" });
  note.addEventListener(
    "input",
    () => current() && labels.give(output, metric, current().passed, note.value),
  );
  const choose = (passed) => (event) => {
    if (event.detail > 1) return; // A double click would label the next case unseen.
    labels.give(output, metric, passed, note.value);
    if (passed !== null && !series) form.dispatchEvent(new Event("labelled", { bubbles: true }));
  };
  const pass = h("button.passed", { onclick: choose(true), "data-key": "p" }, "Pass");
  const fail = h("button.failed", { onclick: choose(false), "data-key": "f" }, "Fail");
  const clear = h("button", { onclick: choose(null) }, "Clear");
  const caveat = h("p.quiet", {});
  const about = series ? "This metric alone:" : "Your label:";
  const form = h(series ? "div.label" : "div.label.whole", { role: "group", "aria-label": about }, [
    h("span.quiet", {}, about),
    note,
    h("span", {}, pass, fail, clear),
    caveat,
  ]);
  return following(form, () => {
    const label = current();
    pass.setAttribute("aria-pressed", label?.passed === true);
    fail.setAttribute("aria-pressed", label?.passed === false);
    clear.disabled = !label;
    if (label && document.activeElement !== note) note.value = label.note;
    const overruled = label && !series && personsVerdict(output) === !label.passed;
    fill(
      caveat,
      label && !label.fingerprint && "This label has no fingerprint, so it settles nothing. ",
      overruled && "The labels of single metrics overrule this one.",
    );
  });
}

function drawLabelBar() {
  const size = labels.all.length;
  $("kept").value = size
    ? plural(size, "label") + (labels.exported ? "" : ", not yet exported")
    : "";
  $("export").disabled = !size;
  $("forget").hidden = !Object.keys(labels.changes).length;
  for (const element of document.querySelectorAll(".follows")) element.update();
}

function exportLabels() {
  const href = URL.createObjectURL(new Blob([toCsv(labels.all)], { type: "text/csv" }));
  h("a", { href, download: "labels.csv" }).click();
  labels.write(labels.changes, true);
}

async function loadLabels() {
  const [file] = $("file").files;
  if (!file) return;
  try {
    const loaded = await fromCsv(file);
    say("");
    const changed = labels.add(loaded);
    const here = new Set([...outputs.values()].flatMap(labelsOn).map(subjectOf));
    const elsewhere = loaded.filter((label) => !here.has(subjectOf(label)));
    const some = (listed) =>
      listed
        .slice(0, 5)
        .map((label) => label.id.slice(0, 300))
        .join(", ");
    $("message").prepend(
      `Loaded ${plural(loaded.length, "label")}. `,
      changed.length ? `${changed.length} replaced an opposite one: ${some(changed)}. ` : "",
      elsewhere.length
        ? `${elsewhere.length} for no output here, kept for export: ${some(elsewhere)}. `
        : "",
    );
  } catch (error) {
    say("failed", `Nothing was loaded from ${file.name}. ${error.message}`);
  }
  $("file").value = "";
}

function forgetLabels() {
  if (confirm("Forget the labels that were given or loaded in this browser?"))
    labels.write({}, true);
}
