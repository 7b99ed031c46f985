// Checking files before they are sent. A failed upload would look like a lost connection.
import { form } from "./api.js";
import { bytes } from "./format.js";
import { model } from "./model.js";

export async function upload(fields, files) {
  const size = files.reduce((sum, file) => sum + file.size, 0);
  if (model && size > model.max_upload) {
    throw new Error(`${bytes(size)} is over the limit of ${bytes(model.max_upload)}.`);
  }
  if (model && files.length > model.max_files) {
    throw new Error(`Teach at most ${model.max_files} clips at a time.`);
  }
  for (const [position, file] of files.entries()) {
    await file
      .slice(0, 1)
      .arrayBuffer()
      .catch(() => {
        const cause = `${file.name} was moved or changed since you chose it. Choose it again.`;
        throw Object.assign(new Error(cause), { unusable: [position] });
      });
  }
  return form(fields, files);
}
