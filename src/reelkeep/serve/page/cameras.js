// A site's cameras: each one's state, and its latest picture and answer.
import { ask } from "./api.js";
import { $, complain, keepCalling, make, wrapping } from "./dom.js";
import { ago, percent } from "./format.js";
import { headline, scoresMatter } from "./prediction.js";
import { isReviewing, onReviewing } from "./views.js";

const POLL_SECONDS = 2;
const TIMEOUT_MILLISECONDS = 6000;
const OLD_SECONDS = 15;
const STATES = {
  watching: "Watching",
  starting: "Starting",
  ended: "Ended",
  camera_lost: "Lost",
  camera_frozen: "Frozen",
  camera_overloaded: "Overloaded",
};

export let cameras = [];
let fetched = 0;

// `since` is the seconds since the server last answered, if it has just failed to.
function card({ name, states, alerts, picture, answer }, since) {
  const line = (text, className = "") => make("small", { className }, wrapping(text));
  const isOld = (part) => since > 0 || part.age > OLD_SECONDS;
  const state = since ? "Not known" : states.map((each) => STATES[each]).join(", ");
  const caption = make("figcaption", {}, make("strong", {}, wrapping(name)));
  caption.append(line(state, state === STATES.watching ? "" : "error"));
  if (alerts.length && !since) caption.append(line(`Alert: ${alerts.join(", ")}`, "error"));
  if (answer) {
    const score = answer.unknown || !scoresMatter() ? "" : ` ${percent(answer.score)}`;
    caption.append(line(`${headline(answer)}${score}`), line(ago(answer.age + since)));
  }
  if (!picture) return make("figure", {}, make("div", { className: "blank" }), caption);
  if (isOld(picture)) caption.append(line(`Picture from ${ago(picture.age + since)}`));
  const image = make("img", { src: picture.url, alt: `The latest picture of ${name}` });
  image.classList.toggle("old", isOld(picture));
  return make("figure", {}, image, caption);
}

async function update() {
  let since = 0;
  try {
    ({ cameras } = await ask("cameras", null, AbortSignal.timeout(TIMEOUT_MILLISECONDS)));
    fetched = Date.now();
    complain("cameras-error");
  } catch (error) {
    since = (Date.now() - fetched) / 1000;
    complain("cameras-error", error);
  }
  $("cameras").replaceChildren(...cameras.map((each) => card(each, since)));
}

onReviewing(update);
keepCalling(update, POLL_SECONDS, isReviewing);
