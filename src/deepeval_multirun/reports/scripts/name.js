// Asking who is labelling, before their first label and whenever they want to correct it.

let waitingForName; // While the question is open: what to do with a name, and what to do without.

function withName(action, ifCancelled) {
  if (labels.name !== null) action();
  else if (!waitingForName) askName({ action, ifCancelled });
}

function askName(waiting) {
  waitingForName = waiting;
  const movable = countsOf(labels.givenHere());
  $("by").value = labels.name ?? "";
  $("correct-name").textContent = `Correct my name, and move ${movable} to it`;
  $("correct-name").hidden = !movable;
  $("name-taken").textContent = "";
  $("nameless").hidden = !labels.standing.some((row) => !row.by && saysSomething(row));
  $("naming").showModal();
}

function closeNaming(choice) {
  const name = $("by").value.trim();
  if (choice === "correct" && labels.isTaken(name)) {
    $("name-taken").textContent =
      `Nothing was moved: ${name} has labels or notes here already, which yours could replace.`;
    return;
  }
  // Closing gives the focus back to a note, which must not ask again.
  $("naming").close();
  const { action, ifCancelled } = waitingForName;
  waitingForName = undefined;
  if (choice === "cancel") return ifCancelled?.();
  if (choice === "correct") {
    say("", `Moved ${countsOf(labels.givenHere())} to ${name}.`);
    labels.correctName(name);
  } else {
    labels.setName(choice === "nameless" ? "" : name);
  }
  action?.();
}

$("name").addEventListener("click", () => askName({}));
$("naming").addEventListener("cancel", () => closeNaming("cancel"));
$("naming").addEventListener("submit", (event) => {
  event.preventDefault();
  closeNaming(event.submitter.value);
});
