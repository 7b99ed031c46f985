// Recording clips from the camera into the list to teach.
import { onCamera, recordClip } from "./camera.js";
import { addClips } from "./clip-list.js";
import { $, complain, pause, say } from "./dom.js";
import { tenths } from "./format.js";
import { onModel } from "./model.js";

const COUNTDOWN_SECONDS = 2;
const USUAL_SECONDS = 3;

let take = null; // An AbortController, while clips are recorded.
let recorded = 0;
let lengthWasChosen = false;

async function record(count, seconds, signal) {
  for (let left = COUNTDOWN_SECONDS; left && !signal.aborted; left--) {
    say("record-status", `Get ready: ${left}`);
    await pause(1);
  }
  for (let number = 1; number <= count && !signal.aborted; number++) {
    say("record-status", `Recording ${number} of ${count}`);
    const clip = await recordClip(seconds, `camera-${++recorded}`, signal);
    if (clip) addClips([clip]);
    else if (!signal.aborted) throw new Error("The camera gave no picture.");
  }
}

function stop() {
  take?.abort();
  take = null;
  say("record-status");
  say("record", "Record");
}

$("record-form").onsubmit = async (event) => {
  event.preventDefault();
  if (take) return stop();
  const { signal } = (take = new AbortController());
  complain("camera-error");
  say("record", "Stop recording");
  await record($("record-count").valueAsNumber, $("record-seconds").valueAsNumber, signal).catch(
    (error) => complain("camera-error", error),
  );
  if (!signal.aborted) stop();
};
$("record-seconds").oninput = () => {
  lengthWasChosen = true;
};
$("teach-form").addEventListener("submit", stop); // Later clips would land in the next class.
onCamera((signal) => signal.addEventListener("abort", stop));
onModel(({ clip_seconds }) => {
  const { min, max } = $("record-seconds");
  const seconds = Math.min(Math.max(tenths(clip_seconds ?? USUAL_SECONDS), min), max);
  if (!lengthWasChosen) $("record-seconds").value = seconds;
});
