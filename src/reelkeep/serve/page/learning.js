// One request to learn, followed to its true outcome through lost connections and restarts.
import { ask, newId, Unreachable } from "./api.js";
import { pause } from "./dom.js";
import { fetchModel } from "./model.js";
import { upload } from "./upload.js";

const POLL_SECONDS = 0.3;
const MOST_UPLOADS = 3;
const WAITING = "The server cannot be reached. Waiting for it, to see what was learned…";

// Its message is the whole outcome, where that of any other error means that nothing was learned.
export class UnknownOutcome extends Error {}

const clipsOf = (model, label) => (model.classes.includes(label) ? model.clips[label] : 0);

// Repeat a question until the server answers it.
async function patiently(question, show) {
  for (;;) {
    try {
      return await question();
    } catch (error) {
      if (error.status === 404) return null;
      if (!(error instanceof Unreachable)) {
        throw new UnknownOutcome(
          `It is not known whether the clips were learned. ${error.message}`,
        );
      }
      show(WAITING);
      await pause(POLL_SECONDS);
    }
  }
}

// Return the server's teaching with this id, or null if it knows none.
const progressOf = (id, show) =>
  patiently(() => ask(`progress?id=${encodeURIComponent(id)}`), show);

// Wait for a teaching's end, and return it with its `report`. `before` is the model before it.
export async function follow(teaching, before, show) {
  const { id, label } = teaching;
  while (teaching?.state === "running") {
    const { step, done, total } = teaching;
    show(
      `${label}: ${step}${total ? `, ${done} of ${total}` : ""}`,
      total ? done / total : undefined,
    );
    await pause(POLL_SECONDS);
    teaching = await progressOf(id, show);
  }
  if (teaching?.report) return teaching;
  if (teaching?.error)
    throw Object.assign(new Error(teaching.error), { unusable: teaching.unusable });
  const learned = await learnedSince(before, label, show);
  if (!learned) throw new Error("The server was restarted before it had finished.");
  return learned;
}

// A restarted server has forgotten the request, but its model shows what was saved.
async function learnedSince(before, label, show) {
  const learned = clipsOf(await patiently(fetchModel, show), label) - clipsOf(before, label);
  const report = { learned, moves: [], replaced: {}, cross_validation: {} };
  return learned > 0 ? { label, report, warnings: [] } : null;
}

// `show` gets a line of text, and the share that is done if that is known.
export async function learn(fields, files, show) {
  show("Uploading…");
  const id = newId(); // The server learns a request of one id only once.
  const body = await upload({ ...fields, id }, files);
  const before = await fetchModel();
  for (let uploads = 0; uploads < MOST_UPLOADS; uploads++) {
    show("Uploading…");
    const teaching = await ask("learn", body).catch((error) => {
      if (error instanceof Unreachable) return progressOf(id, show);
      throw error;
    });
    if (teaching) return follow(teaching, before, show);
    const learned = await learnedSince(before, fields.label, show);
    if (learned) return learned;
  }
  throw new Error("The upload keeps breaking off. Try fewer or smaller clips.");
}
