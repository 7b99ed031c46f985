// The list of classes, with rename, remove and undo.
import { change } from "./changes.js";
import { openClass } from "./class-clips.js";
import { confirmed } from "./dialog.js";
import { $, action, complain, make, row, say, wrapping } from "./dom.js";
import { bytes, counted } from "./format.js";
import { model, onModel } from "./model.js";
import { className } from "./names.js";

const MEMORY_PARTS = ["episodic", "semantic", "retrieval", "statistics"];

// Say which alerts a change to these classes touches.
function alertsOf(labels, consequence) {
  const touched = ([, rule]) => labels.some((label) => rule.classes.includes(label));
  const names = Object.entries(model.alerts).filter(touched);
  return names.map(([name]) => ` The alert “${name}” ${consequence}.`).join("");
}

async function rename(label) {
  if (!(await confirmed(`Rename “${label}” to:`, "Rename", label))) return;
  const to = className($("dialog-name").value);
  if (to === label) return;
  const { classes, clips, revision } = model;
  if (!classes.includes(to)) {
    const outcome = () => `Renamed “${label}” to “${to}”.`;
    return change("classes", "rename", { label, to }, outcome);
  }
  const moving = `Its ${counted(clips[label], "clip")} will move there.`;
  const alerts = alertsOf([label, to], "will ring for both");
  if (await confirmed(`Join “${label}” to “${to}”? ${moving}${alerts}`, "Join")) {
    const fields = { label, to, merge: true, revision };
    change("classes", "rename", fields, () => `Joined “${label}” to “${to}”.`);
  }
}

async function remove(label) {
  const { revision, classes, clips } = model;
  const anew = classes.length === 1 ? " It is the only class, so the model starts anew." : "";
  const what = `“${label}” and what was learned from its ${counted(clips[label], "clip")}`;
  const alerts = alertsOf([label], "will no longer ring for it");
  if (await confirmed(`Remove ${what}?${anew}${alerts} This cannot be undone.`, "Remove")) {
    change("classes", "forget", { label, revision }, () => `Removed “${label}”.`);
  }
}

$("undo").onclick = async () => {
  const { revision, last_change } = model;
  if (await confirmed(`Undo ${last_change ?? "the last change"}? It cannot be redone.`, "Undo")) {
    const outcome = ({ undone }) => `Undid ${undone ?? "the last change"}.`;
    change("classes", "undo", { revision }, outcome);
  }
};

function classRow(name) {
  const actions = [
    action("Rename", name, () => rename(name)),
    action("Remove", name, () => remove(name)),
  ];
  const opener = action(wrapping(name), "", () => openClass(name));
  opener.ariaLabel = `List the clips of ${name}`;
  return row(
    opener,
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
