// The form that teaches a class. It is emptied at once, so that the next class can be entered.
import { ask } from "./api.js";
import { clips, furtherClasses, setClips } from "./clip-list.js";
import { $, action, complain, make, say } from "./dom.js";
import { firstClassFields } from "./first-class.js";
import { counted } from "./format.js";
import { follow, learn } from "./learning.js";
import { model } from "./model.js";
import { className, setName } from "./names.js";
import { busy, showTeaching } from "./teaching-status.js";

const formIsEmpty = () => !$("label").value && !clips.length;

// Put a class into the form, and return the one that was there.
function exchange({ label, files }) {
  const held = { label: className($("label").value), files: clips };
  setName($("label"), label);
  setClips(files);
  return held;
}

function setAside(entry) {
  const putBack = () => {
    item.remove();
    complain("teach-error");
    const held = exchange(entry);
    if (held.files.length) setAside(held);
  };
  const text = `Not learned: ${counted(entry.files.length, "clip")} of “${entry.label}”`;
  const discard = action("Discard", entry.label, () => item.remove());
  const item = make(
    "li",
    {},
    make("span", {}, text),
    action("Put back", entry.label, putBack),
    discard,
  );
  $("set-aside").append(item);
}

function keepUsable({ label, files }, { unusable = [] }) {
  const kept = files.filter((_, position) => !unusable.includes(position));
  const inForm = formIsEmpty();
  if (inForm) exchange({ label, files: kept });
  else if (kept.length) setAside({ label, files: kept });
  const which = counted(kept.length, unusable.length ? "other clip" : "clip");
  const next = inForm ? "Press Teach to try again." : "Put back below to try again.";
  return kept.length ? `Kept ${which}. ${next}` : "";
}

// After a failure, the classes that were to follow are set aside.
async function teachInTurn(entries) {
  const earlier = [];
  while (entries.length) {
    const entry = entries.shift();
    const fields = { label: entry.label, ...firstClassFields() };
    const work = (show) => learn(fields, entry.files, show);
    const learned = await showTeaching("teach", work, (error) => keepUsable(entry, error));
    if (!learned) entries.splice(0).forEach(setAside);
    say("teach-status", [...earlier, $("teach-status").textContent].join(" ").trim());
    earlier.push(`Learned ${counted(learned?.report.learned, "clip")} of ${entry.label}.`);
  }
}

$("teach-form").onsubmit = (event) => {
  event.preventDefault();
  const further = [...furtherClasses].map(([name, files]) => ({ label: className(name), files }));
  if (!clips.length && !further.length)
    return complain("teach-error", new Error("Drop, choose or record its clips first."));
  furtherClasses.clear();
  teachInTurn([exchange({ label: "", files: [] }), ...further].filter((each) => each.files.length));
};

// Show the teaching that was under way when the page was loaded.
export async function resumeTeaching() {
  const teaching = await ask("progress").catch(() => null);
  if (model && !busy && teaching?.state === "running") {
    showTeaching("teach", (show) => follow(teaching, model, show));
  }
}

// Recorded clips exist nowhere else.
addEventListener("beforeunload", (event) => {
  if (clips.length || furtherClasses.size || $("set-aside").children.length) event.preventDefault();
});
