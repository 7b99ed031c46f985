// The server's model, which the page follows whoever changes it.
import { ask } from "./api.js";
import { complain, keepCalling, pause } from "./dom.js";

const POLL_SECONDS = 2;

export let model = null; // The JSON of /api/model, once there is one.
const listeners = [];
let [asked, answered] = [0, 0];

// Call a function with the model whenever that has changed.
export const onModel = (listener) => listeners.push(listener);

// Return the model as it is now.
export async function fetchModel() {
  const number = ++asked;
  const latest = await ask("model");
  if (number < answered) return model; // A later request has overtaken this one.
  answered = number;
  complain("model-error");
  if (JSON.stringify(latest) !== JSON.stringify(model)) {
    model = latest;
    for (const listener of listeners) listener(model);
  }
  return model;
}

export const refresh = () => fetchModel().catch((error) => complain("model-error", error));

export async function followModel() {
  document.onvisibilitychange = () => document.hidden || refresh();
  await refresh();
  pause(POLL_SECONDS).then(() => keepCalling(refresh, POLL_SECONDS));
}
