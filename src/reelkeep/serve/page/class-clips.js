// The clips of one class, which can be removed or moved to another.
import { ask, query } from "./api.js";
import { change } from "./changes.js";
import { confirmed } from "./dialog.js";
import { $, action, complain, make, say, wrapping } from "./dom.js";
import { counted } from "./format.js";
import { model, onModel } from "./model.js";
import { className } from "./names.js";

const CLIPS_AT_ONCE = 100;

let opened = null; // Its `label`, its `clips` once they have come, and how many are `shown`.
let changing = false;

const nameOf = ({ name, id }) => name ?? `Clip ${id.slice(0, 8)}`;

// The list is not fetched again after a change, so that no row moves under the pointer.
async function changeClip(clip, route, fields, outcome) {
  const own = opened;
  changing = true;
  show();
  if (await change("class", route, { id: clip.id, ...fields }, () => outcome)) {
    own.clips = own.clips.filter((each) => each !== clip);
  }
  changing = false;
  show();
}

function move(clip, to) {
  if (to === opened.label) return;
  changeClip(clip, "move-clip", { to }, `Moved ${nameOf(clip)} to “${to}”.`);
}

async function askWhere(clip) {
  if (await confirmed(`Move ${nameOf(clip)} to the class:`, "Move", "")) {
    move(clip, className($("dialog-name").value));
  }
}

async function remove(clip) {
  const last = opened.clips.length === 1 ? " Its class goes with it, also from any alert." : "";
  if (await confirmed(`Remove ${nameOf(clip)}?${last} This cannot be undone.`, "Remove")) {
    changeClip(clip, "remove-clip", {}, `Removed ${nameOf(clip)}.`);
  }
}

function item(clip) {
  const [name, other] = [nameOf(clip), clip.looks_like];
  const about = make("div", {}, wrapping(name));
  if (clip.group) about.append(make("small", {}, clip.group));
  const hint = make("small", { className: "hint" }, wrapping(`Looks like “${other}”`));
  if (other) about.append(hint);
  if (model.read_only) return make("li", {}, about);
  const actions = [action("Move", name, () => askWhere(clip))];
  actions.push(action("Remove", name, () => remove(clip)));
  const there = other && action("Move there", name, () => move(clip, other));
  if (there) about.append(there);
  for (const button of [...actions, there].filter(Boolean)) button.disabled = changing;
  return make("li", {}, about, ...actions);
}

function show() {
  $("class").hidden = !opened;
  const { clips = [], shown = 0 } = opened ?? {};
  $("class-clips").replaceChildren(...clips.slice(0, shown).map(item));
  $("class-more").hidden = clips.length <= shown;
}

export async function openClass(label) {
  const own = (opened = { label, shown: CLIPS_AT_ONCE });
  $("class-title").replaceChildren(wrapping(`Clips of “${label}”`));
  say("class-status", "Looking for wrong labels…");
  complain("class-error");
  show();
  $("class").focus();
  try {
    own.clips = (await ask(`clips?${query({ label })}`)).clips;
    if (own !== opened) return;
    const suspects = own.clips.filter((clip) => clip.looks_like).length;
    say("class-status", suspects ? `${counted(suspects, "clip")} may have a wrong label.` : "");
    show();
    $("class").scrollIntoView({ block: "nearest" });
  } catch (error) {
    if (own !== opened) return;
    say("class-status");
    complain("class-error", error);
  }
}

function close() {
  opened = null;
  show();
}

$("class-close").onclick = close;
$("class-more").onclick = () => {
  opened.shown += CLIPS_AT_ONCE;
  show();
};
// A list that something else has outdated is closed.
onModel(({ classes, clips }) => {
  if (!opened?.clips || changing) return;
  if (!classes.includes(opened.label) || clips[opened.label] !== opened.clips.length) close();
});
