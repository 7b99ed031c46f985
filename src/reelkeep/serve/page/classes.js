// The list of classes, with rename, remove and undo.
import { ask, form, Unreachable } from "./api.js";
import { confirmed } from "./dialog.js";
import { $, action, complain, make, row, say } from "./dom.js";
import { bytes, counted } from "./format.js";
import { model, onModel, refresh } from "./model.js";
import { className } from "./names.js";

const MEMORY_PARTS = ["episodic", "semantic", "retrieval", "statistics"];
const NO_ANSWER = "The server did not answer. Once it does, this list shows whether that was done.";

// `revision` is the model's when the user was asked, so that they change only what they saw.
async function change(route, fields, outcome) {
  say("classes-status", "Changing the model…");
  complain("classes-error");
  try {
    const answer = await ask(route, form(fields));
    await refresh();
    say("classes-status", outcome(answer));
  } catch (error) {
    await refresh();
    say("classes-status");
    complain("classes-error", error instanceof Unreachable ? new Error(NO_ANSWER) : error);
  }
}

async function rename(label) {
  if (!(await confirmed(`Rename “${label}” to:`, "Rename", label))) return;
  const to = className($("dialog-name").value);
  if (to !== label) change("rename", { label, to }, () => `Renamed “${label}” to “${to}”.`);
}

async function remove(label) {
  const { revision, classes, clips } = model;
  const anew = classes.length === 1 ? " It is the only class, so the model starts anew." : "";
  const what = `“${label}” and what was learned from its ${counted(clips[label], "clip")}`;
  if (await confirmed(`Remove ${what}?${anew} This cannot be undone.`, "Remove")) {
    change("forget", { label, revision }, () => `Removed “${label}”.`);
  }
}

$("undo").onclick = async () => {
  const { revision, last_change } = model;
  if (await confirmed(`Undo ${last_change ?? "the last change"}? It cannot be redone.`, "Undo")) {
    change("undo", { revision }, ({ undone }) => `Undid ${undone ?? "the last change"}.`);
  }
};

function classRow(name) {
  const actions = [
    action("Rename", name, () => rename(name)),
    action("Remove", name, () => remove(name)),
  ];
  return row(
    name,
    String(model.clips[name]),
    make("span", { hidden: model.read_only }, ...actions),
  );
}

onModel(({ classes, method, backbone, read_only, memory, can_undo }) => {
  const facts = [
    counted(classes.length, "class", "classes"),
    method,
    backbone?.split(/[/\\]/).at(-1), // A local one is a path on the server.
    read_only && "read-only",
  ];
  say("summary", facts.filter(Boolean).join(" · "));
  $("classes").replaceChildren(
    ...(classes.length ? classes.map(classRow) : [row("None yet", "", "")]),
  );
  const parts = MEMORY_PARTS.filter((part) => memory[part]);
  const sizes = parts.map((part) => `${part} ${bytes(memory[part])}`).join(", ");
  say("memory", `Memory: ${bytes(memory.total)}${parts.length > 1 ? ` (${sizes})` : ""}`);
  for (const element of document.querySelectorAll(".changes")) element.hidden = read_only;
  $("undo").disabled = !can_undo;
  say("classes-status");
  complain("classes-error");
});
