// The dialog that asks who is labelling. It opens before their first label, and to correct a name.

/** While the dialog is open, this has its callbacks, `onName` and `onCancel`. Both are optional. */
let nameRequest = null;

/** Calls `action` once the labeller's name is known, and asks for the name if it is not. */
function withName(action, onCancel) {
  if (labels.name !== null) action();
  else if (!nameRequest) askName({ onName: action, onCancel });
}

function askName(request) {
  nameRequest = request;
  const movable = describeCounts(labels.givenHere());
  const hasUnnamedRows = labels.standing.some((row) => !row.by && hasVerdictOrNote(row));
  byId("by").value = labels.name ?? "";
  byId("correct-name").textContent = `Correct my name, and move ${movable} to it`;
  byId("correct-name").hidden = !movable;
  byId("name-taken").textContent = "";
  byId("nameless").hidden = !hasUnnamedRows;
  byId("naming").showModal();
}

/** Acts on the labeller's `choice`, which is the value of the dialog's button that they pressed. */
function closeNameDialog(choice) {
  const name = byId("by").value.trim();
  if (choice === "correct" && labels.isNameTaken(name)) {
    byId("name-taken").textContent =
      `Nothing was moved: ${name} has labels or notes here already, which yours could replace.`;
    return;
  }
  // Closing gives the focus back to a note. `nameRequest` is still set, so the note does not ask
  // again.
  byId("naming").close();
  const { onName, onCancel } = nameRequest;
  nameRequest = null;
  if (choice === "cancel") {
    onCancel?.();
    return;
  }
  if (choice === "correct") {
    showMessage("", `Moved ${describeCounts(labels.givenHere())} to ${name}.`);
    labels.correctName(name);
  } else {
    labels.setName(choice === "nameless" ? "" : name);
  }
  onName?.();
}

byId("name").addEventListener("click", () => askName({}));
byId("naming").addEventListener("cancel", () => closeNameDialog("cancel"));
byId("naming").addEventListener("submit", (event) => {
  event.preventDefault();
  closeNameDialog(event.submitter.value);
});
