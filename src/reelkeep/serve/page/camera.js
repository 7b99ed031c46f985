// The webcam, and clips of it.
import { $, complain, make, say } from "./dom.js";

const PICTURE = { width: { ideal: 640 }, height: { ideal: 480 } };
const FORMATS = ["video/webm;codecs=vp8", "video/mp4"]; // VP8 is the quickest to encode.
const REFUSALS = {
  NotAllowedError: "The browser may not use the camera. Allow it in this site's settings.",
  NotFoundError: "No camera was found.",
  NotReadableError: "The camera cannot be started. Another program may be using it.",
};

let session = null; // An AbortController, while the camera is on.
const listeners = [];

// Call a function whenever the camera starts, with a signal that aborts when it stops.
export const onCamera = (listener) => listeners.push(listener);

// Resolve to a file of the next seconds, or to null if the signal aborts or there was no picture.
export function recordClip(seconds, name, signal) {
  if (signal.aborted) return Promise.resolve(null);
  const mimeType = FORMATS.find((format) => MediaRecorder.isTypeSupported(format));
  const recorder = new MediaRecorder($("camera").srcObject, { mimeType });
  const stop = () => recorder.stop();
  return new Promise((resolve) => {
    recorder.ondataavailable = ({ data }) => {
      signal.removeEventListener("abort", stop);
      const file = new File([data], `${name}.${mimeType?.includes("mp4") ? "mp4" : "webm"}`);
      resolve(signal.aborted || !data.size ? null : file);
    };
    recorder.onstart = () => setTimeout(stop, 1000 * seconds);
    signal.addEventListener("abort", stop);
    recorder.start();
  });
}

function stopCamera() {
  session?.abort();
  session = null;
  for (const track of $("camera").srcObject?.getTracks() ?? []) track.stop();
  $("camera").srcObject = null;
  $("camera-on").hidden = true;
  $("camera-note").hidden = false;
  say("camera-switch", "Start the camera");
}

async function listCameras(track) {
  const devices = await navigator.mediaDevices.enumerateDevices();
  const cameras = devices.filter(({ kind }) => kind === "videoinput");
  const option = ({ deviceId, label }) => make("option", { value: deviceId }, label);
  $("camera-device").replaceChildren(...cameras.map(option));
  $("camera-device").value = track.getSettings().deviceId;
  $("camera-device").hidden = cameras.length < 2;
}

async function startCamera(device) {
  stopCamera();
  complain("camera-error");
  $("camera-switch").disabled = true;
  try {
    const video = { ...PICTURE, ...(device && { deviceId: { exact: device } }) };
    const stream = ($("camera").srcObject = await navigator.mediaDevices.getUserMedia({ video }));
    const [track] = stream.getVideoTracks();
    track.onended = () => {
      stopCamera();
      complain("camera-error", new Error("The camera was disconnected."));
    };
    await listCameras(track);
    session = new AbortController();
    $("camera-on").hidden = false;
    $("camera-note").hidden = true;
    say("camera-switch", "Stop the camera");
    for (const listener of listeners) listener(session.signal);
  } catch ({ name, message }) {
    stopCamera();
    complain(
      "camera-error",
      new Error(REFUSALS[name] ?? `The camera cannot be started: ${message}`),
    );
  }
  $("camera-switch").disabled = false;
}

$("camera-switch").onclick = () => (session ? stopCamera() : startCamera());
$("camera-device").onchange = () => startCamera($("camera-device").value);
if (!isSecureContext) {
  $("camera-switch").disabled = true;
  say(
    "camera-note",
    "Browsers allow the camera only on a page that is opened over HTTPS or on localhost.",
  );
}
