// Asking who is labelling, before their first label and whenever they want to correct it.

let waitingForName; // What to do once there is a name, and what to do if none is given.

function withName(action, ifCancelled) {
  if (labels.name === null) askName({ action, ifCancelled });
  else action();
}

function askName(waiting) {
  waitingForName = waiting;
  $("by").value = labels.name ?? "";
  $("save-name").textContent = labels.name ? "Correct my name" : "Save";
  $("other-person").hidden = !labels.name;
  $("nameless").hidden = !labels.all.some((row) => !row.by && !row.isEcho && saysSomething(row));
  $("naming").showModal();
}

function closeNaming(choice) {
  const name = $("by").value.trim();
  $("naming").close();
  if (choice === "cancel") return waitingForName?.ifCancelled();
  if (choice === "correct") labels.correctName(name);
  else labels.setName(choice === "nameless" ? "" : name);
  waitingForName?.action();
}

$("name").addEventListener("click", () => askName());
$("naming").addEventListener("cancel", () => closeNaming("cancel"));
$("naming").addEventListener("submit", (event) => {
  event.preventDefault();
  closeNaming(event.submitter.value);
});
