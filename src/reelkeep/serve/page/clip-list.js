// The clips that wait to be taught.
import { $, action, complain, make, say, showFile } from "./dom.js";
import { onChoice } from "./dropping.js";
import { counted } from "./format.js";
import { setName } from "./names.js";

export let clips = [];
let previewed = null;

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
}

function edit(files) {
  complain("teach-error");
  setClips(files);
}

// Files of one choice are all kept, since those of different folders can look the same from here.
export function addClips(files) {
  const listed = new Set(clips.map(identity));
  edit([...clips, ...files.filter((file) => !listed.has(identity(file)))]);
}

function take({ files, leftOut, folders }) {
  addClips(files);
  if (folders.length === 1 && !$("label").value) setName($("label"), folders[0]);
  if (folders.length > 1) {
    const names = folders.slice(0, 3).join(", ") + (folders.length > 3 ? ", …" : "");
    const remedy = "If each folder is a class, clear the list and add one at a time.";
    fail(new Error(`These ${folders.length} folders (${names}) would be one class. ${remedy}`));
  }
  if (!files.length) fail(new Error("There are no videos in that."));
  else if (leftOut) $("chosen").append(`; ${counted(leftOut, "other file")} left out`);
}

const fail = (error) => complain("teach-error", error);

for (const input of [$("clips"), $("folder")]) onChoice(input, take, fail);
$("choose-folder").onclick = () => $("folder").click();
$("clear-clips").onclick = () => edit([]);
