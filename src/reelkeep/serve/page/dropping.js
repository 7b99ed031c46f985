// Files and folders that are dropped or chosen.

// What lies beside the videos in a folder. The server judges every other file by its content.
const NO_VIDEO = /\.(bmp|csv|db|eaf|ini|jpe?g|json|md|pdf|png|srt|tiff?|tsv|txt|vtt|xml)$/i;

// The names of folders that sort the clips of a class, and are none themselves.
export const NO_CLASS = /^(train(ing)?|val(id(ation)?)?|test(ing)?|clips|videos)$/i;

// A choice has the `files` to use, the number `leftOut`, and the files by their `folders`' names,
// where loose files have the name "". `found` pairs each file with its path.
function choiceOf(found) {
  const shown = found.filter(([path]) => !path.includes("/."));
  const kept = shown.filter(([path]) => !(path.includes("/") && NO_VIDEO.test(path)));
  kept.sort(([one], [other]) => one.localeCompare(other, undefined, { numeric: true }));
  const folders = new Map();
  for (const [path, file] of kept) {
    const above = path.split("/").slice(0, -1);
    const name = above.findLast((each) => !NO_CLASS.test(each)) ?? above[0] ?? "";
    if (!folders.has(name)) folders.set(name, []);
    folders.get(name).push(file);
  }
  return { files: kept.map(([, file]) => file), leftOut: shown.length - kept.length, folders };
}

async function filesBelow(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise(entry.file.bind(entry))]];
  const [reader, found] = [entry.createReader(), []];
  for (;;) {
    // A folder is read in batches, until an empty one.
    const batch = await new Promise(reader.readEntries.bind(reader));
    if (!batch.length) return found;
    found.push(...(await Promise.all(batch.map(filesBelow))).flat());
  }
}

async function dropped(items) {
  const found = [...items]
    .filter((item) => item.kind === "file")
    .map((item) => {
      const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
      return entry?.isDirectory ? filesBelow(entry) : [[file.name, file]];
    });
  return (await Promise.all(found)).flat();
}

// Pass `take` each choice that is made in a file input, or dropped on the zone around it.
export function onChoice(input, take, fail) {
  input.onchange = () => {
    const found = [...input.files].map((file) => [file.webkitRelativePath || file.name, file]);
    input.value = "";
    if (found.length) take(choiceOf(found));
  };
  const zone = input.closest(".drop");
  if (!zone) return;
  zone.ondragenter = () => zone.classList.add("over");
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = ({ dataTransfer }) => {
    zone.classList.remove("over");
    dropped(dataTransfer.items).then(
      (found) => take(choiceOf(found)),
      () => fail(new Error("The browser may not read that folder. Choose its files instead.")),
    );
  };
}

// By default, a dropped file would replace the page, or fill an input a second time.
for (const kind of ["dragover", "drop"]) {
  addEventListener(kind, (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  });
}
