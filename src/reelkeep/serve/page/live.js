// Live answers: one clip of the camera after another, each as long as the taught ones.
import { ask, form } from "./api.js";
import { onCamera, recordClip } from "./camera.js";
import { complain, pause, say } from "./dom.js";
import { percent, tenths } from "./format.js";
import { model } from "./model.js";
import { explanation, headline, rejects } from "./prediction.js";

const [LEAST_SECONDS, USUAL_SECONDS] = [0.5, 3];
const IDLE_SECONDS = 0.25;

let waiting = false; // Whether a request is under way. A clip that ends meanwhile is dropped.

function show(answer = "", note = "", error = undefined) {
  say("live-answer", answer);
  say("live-note", note);
  complain("live-error", error);
}

async function send(clip, seconds, signal) {
  waiting = true;
  try {
    const answer = await ask("predict", form({ reject: rejects(), frames: false }, [clip]));
    const score = answer.unknown
      ? ""
      : `${percent(answer.score)}, from the last ${tenths(seconds)} s.`;
    if (!signal.aborted) show(headline(answer), `${score} ${explanation(answer)}`.trim());
  } catch (error) {
    if (!signal.aborted) show("", "", error);
  }
  waiting = false;
}

async function answerLive(signal) {
  show("", "Watching…");
  while (!signal.aborted) {
    const taught = model?.classes.length;
    if (!taught) show("", "Live answers begin once the model knows a class.");
    const seconds = Math.max(model?.clip_seconds ?? USUAL_SECONDS, LEAST_SECONDS);
    const clip = taught && !document.hidden && (await recordClip(seconds, "camera", signal));
    if (!clip) await pause(IDLE_SECONDS);
    else if (!waiting && model.classes.length) send(clip, seconds, signal);
  }
}

onCamera((signal) => answerLive(signal).catch((error) => show("", "", error)));
