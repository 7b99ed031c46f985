// Live answers: one clip of the camera after another, each as long as the taught ones.
import { ask, form } from "./api.js";
import { onCamera, recordClip } from "./camera.js";
import { $, complain, pause, say } from "./dom.js";
import { ago, percent, tenths } from "./format.js";
import { model } from "./model.js";
import { explanation, headline, rejects, scoresMatter } from "./prediction.js";

const [LEAST_SECONDS, USUAL_SECONDS] = [0.5, 3];
const IDLE_SECONDS = 0.25;
// An answer goes once the next is overdue: after two clips' length, and this much more.
const PATIENCE_SECONDS = 4;
const TIMEOUT_MILLISECONDS = 60_000;

let waiting = false; // Whether a request is under way. A clip that ends meanwhile is dropped.
let expiry = null;

function show(answer = "", note = "", error = undefined) {
  clearTimeout(expiry);
  say("live-answer", answer);
  say("live-note", note);
  complain("live-error", error);
}

function showAnswer(answer, seconds, age) {
  const isLate = age > seconds + PATIENCE_SECONDS;
  const when = isLate ? `from ${ago(age)}.` : `from the last ${tenths(seconds)} s.`;
  const score = answer.unknown || !scoresMatter() ? "Seen" : `${percent(answer.score)},`;
  show(headline(answer), `${score} ${when} ${explanation(answer)}`.trim());
  $("live-answer").classList.toggle("old", isLate);
  const overdue = () => show("", "No current answer: the server is slow, or has stopped.");
  expiry = setTimeout(overdue, 1000 * (2 * seconds + PATIENCE_SECONDS));
}

async function send(clip, seconds, signal) {
  waiting = true;
  try {
    const body = form({ reject: rejects(), live: true, frames: false }, [clip]);
    const sent = performance.now();
    const answer = await ask("predict", body, AbortSignal.timeout(TIMEOUT_MILLISECONDS));
    if (!signal.aborted) showAnswer(answer, seconds, (performance.now() - sent) / 1000);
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
