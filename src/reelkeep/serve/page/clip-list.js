// The clips that wait to be taught. Each folder that is dropped is a class of its own.
import { $, action, complain, make, say, showFile, wrapping } from "./dom.js";
import { NO_CLASS, onChoice } from "./dropping.js";
import { counted } from "./format.js";
import { className, setName } from "./names.js";

export let clips = [];
export const furtherClasses = new Map(); // The files of other folders, by the folders' names.
let previewed = null;
let namesakes = 0;
let folder = null; // The name of the folder that the listed clips came from, if any.

const identity = (file) => [file.name, file.size, file.lastModified].join("/");

export function preview(file) {
  previewed = file;
  $("previewing").hidden = !file;
  if (file) showFile($("preview"), file);
  else $("preview").pause();
}

function item(file) {
  const onclick = () => {
    preview(file);
    $("preview")
      .play()
      .catch(() => {}); // The stage tells of a file that cannot be played.
  };
  const name = make(
    "button",
    { type: "button", className: "plain", title: "Play", onclick },
    file.name,
  );
  const remove = () => edit(clips.filter((each) => each !== file));
  return make("li", {}, name, action("Remove", file.name, remove));
}

export function setClips(files) {
  clips = files;
  $("clip-list").replaceChildren(...clips.map(item));
  $("clear-clips").hidden = !clips.length;
  say("chosen", clips.length ? counted(clips.length, "clip") : "");
  if (!clips.includes(previewed)) preview(null);
  if (!clips.length) folder = null;
  showFurtherClasses();
}

function furtherClass([name, files]) {
  const drop = () => {
    furtherClasses.delete(name);
    showFurtherClasses();
  };
  const join = () => {
    drop();
    addClips(files);
  };
  const text = wrapping(`Also “${name}”, from ${counted(files.length, "clip")}`);
  return make("li", {}, text, action("Add above", name, join), action("Discard", name, drop));
}

function showFurtherClasses() {
  $("further-classes").replaceChildren(...[...furtherClasses].map(furtherClass));
  const count = furtherClasses.size + Boolean(clips.length);
  say("start", count > 1 ? `Teach ${count} classes` : "Teach");
  $("label").required = Boolean(clips.length) || !furtherClasses.size;
}

// Files of one choice are all kept, since those of different folders can look the same from here.
function joined(listed, files) {
  const known = new Set(listed.map(identity));
  return [...listed, ...files.filter((file) => !known.has(identity(file)))];
}

function edit(files) {
  complain("teach-error");
  setClips(files);
}

export const addClips = (files) => edit(joined(clips, files));

function take({ files, leftOut, folders }) {
  for (const [given, own] of folders) {
    const isSecond = NO_CLASS.test(given) && (folder === given || furtherClasses.has(given));
    const name = isSecond ? `${given} ${++namesakes + 1}` : given; // They may be two classes.
    const label = className($("label").value);
    const isFree = !folder && (folders.size === 1 || !(label || clips.length));
    if (name && !isFree && ![folder, label].includes(name)) {
      furtherClasses.set(name, joined(furtherClasses.get(name) ?? [], own));
      edit(clips);
      continue;
    }
    addClips(own);
    folder ??= name || null;
    if (!label) setName($("label"), name);
  }
  if (!files.length) fail(new Error("There are no videos in that."));
  else if (leftOut) $("chosen").append(`; ${counted(leftOut, "other file")} left out`);
}

const fail = (error) => complain("teach-error", error);

for (const input of [$("clips"), $("folder")]) onChoice(input, take, fail);
$("choose-folder").onclick = () => $("folder").click();
$("clear-clips").onclick = () => edit([]);
