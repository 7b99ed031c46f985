// The event under review, and the verdict on it. New events never take its place.
import { ask, download, form, query } from "./api.js";
import { $, complain, make, say, showFile, wrapping } from "./dom.js";
import { dayOf, timeOf, titleOf, verdictOf } from "./event-words.js";
import { listing, markCurrent, onEvents, updateEvents } from "./event-list.js";
import { counted } from "./format.js";
import { model } from "./model.js";
import { className, setName } from "./names.js";
import { isReviewing } from "./views.js";

const NUMBERED_CLASSES = 9;
// A new event takes no verdict for this long, or until its clip has come, so that a double press
// judges nothing unseen.
const LOOKING_MILLISECONDS = 400;

let [event, playing, sending] = [null, null, false];
let [looking, loading] = [null, false];
const judged = []; // The events that were given a verdict here, the latest last.

function questionOf({ kind, label }) {
  if (kind === "unknown") return "Is it none of the classes?";
  return `${kind === "near_miss" ? "No alert was raised. " : ""}Was it “${label}”?`;
}

function noteOf({ has_clip, can_teach, is_lost }) {
  const cause = listing.not_teachable ?? (!can_teach && "its features are gone, or are outdated");
  const teaching = cause && `A verdict is counted, but teaches nothing: ${cause}.`;
  const lost = is_lost && "The model no longer has it so. Give the verdict again to teach it.";
  return [!has_clip && "There is no clip of it.", teaching || lost].filter(Boolean).join(" ");
}

async function play() {
  const id = (playing = event?.has_clip ? event.id : null);
  $("event-clip").pause();
  $("event-clip").hidden = !id;
  $("event-clip").style.visibility = "hidden"; // The last event's picture must not be judged.
  loading = Boolean(id);
  try {
    const clip = id && (await download(`event-clip?${query({ id })}`));
    if (!clip || id !== playing) return;
    showFile($("event-clip"), clip);
    $("event-clip").style.visibility = "";
  } catch (error) {
    if (id === playing) complain("review-error", error);
  }
  if (id && id === playing) {
    loading = false;
    show();
  }
}

const takesVerdict = () => event && !(sending || looking || loading || model.read_only);

function show() {
  $("event").hidden = !event;
  $("take-back").hidden = model.read_only || !(event?.verdict || judged.length);
  if (playing !== (event?.has_clip ? event.id : null) || !playing) play();
  for (const button of $("verdicts").children) button.disabled = !takesVerdict();
  const title = event ? titleOf(event) : "Nothing to review";
  if ($("event-title").textContent !== title) $("event-title").replaceChildren(wrapping(title));
  if (!event) return say("event-facts");
  say("event-facts", `${event.camera}, ${dayOf(event)}, ${timeOf(event)}`);
  say("question", event.verdict ? `Verdict: ${verdictOf(event)}.` : questionOf(event));
  say("event-note", noteOf(event));
}

function choose(chosen) {
  if (chosen && chosen.id !== event?.id) {
    clearTimeout(looking);
    looking = setTimeout(() => {
      looking = null;
      show();
    }, LOOKING_MILLISECONDS);
  }
  event = chosen ?? null;
  $("other-form").hidden = true;
  markCurrent(event?.id);
  show();
}

async function send(target, fields) {
  sending = true;
  complain("review-error");
  show();
  try {
    const seen = target.verdict ?? "none"; // Someone else may have been quicker.
    return Object.assign(target, await ask("review", form({ id: target.id, seen, ...fields })));
  } catch (error) {
    complain("review-error", error);
  } finally {
    sending = false;
    show();
  }
}

const waiting = (events) => events.find((each) => !each.verdict && each.id !== event?.id);
const place = () => listing.events.findIndex((each) => each.id === event?.id);

async function give(verdict, label = "") {
  const own = event;
  if (!takesVerdict() || !(await send(own, { verdict, label }))) return;
  judged.push(own);
  say("review-status", `${titleOf(own)} at ${timeOf(own)}: ${verdictOf(own)}.`);
  const stale = listing.events.find((each) => each.id === own.id);
  if (stale) stale.verdict = own.verdict;
  const next = waiting(listing.events.slice(place() + 1)) ?? waiting(listing.events);
  if (event?.id === own.id) choose(next);
  updateEvents(false);
}

// Take back the verdict on the event that is shown, or else the last one that was given.
async function takeBack() {
  const own = event?.verdict ? event : judged.at(-1);
  if (!own || sending || model.read_only) return;
  judged.splice(0, Infinity, ...judged.filter((each) => each.id !== own.id));
  if (!(await send(own, { verdict: "none" }))) return choose(own);
  say("review-status", "The verdict is taken back.");
  choose(own);
  updateEvents(false);
}

function askWhatItWas() {
  if (!takesVerdict()) return;
  const others = model.classes.filter((name) => event.kind === "unknown" || name !== event.label);
  const button = (name, at) => {
    const key = make("kbd", { ariaHidden: true, hidden: at >= NUMBERED_CLASSES }, `${at + 1}`);
    const own = { type: "button", className: "quiet", onclick: () => give("wrong", name) };
    return make("button", own, key, " ", wrapping(name));
  };
  $("other-classes").replaceChildren(...others.map(button));
  setName($("other-label"), "");
  $("other-form").hidden = !$("other-form").hidden;
  $("other-form").scrollIntoView({ block: "nearest" });
}

const step = (by) => listing && choose(listing.events[Math.max(place() + by, 0)] ?? event);

const KEYS = {
  r: () => give("right"),
  w: askWhatItWas,
  s: () => give("skip"),
  u: takeBack,
  j: () => step(1),
  k: () => step(-1),
  escape: () => ($("other-form").hidden = true),
};

addEventListener("keydown", ({ key, target, repeat, ctrlKey, metaKey, altKey }) => {
  const isTyping = target.closest?.("input, select") && key !== "Escape";
  if (key === "Escape") target.blur?.();
  if (!isReviewing() || isTyping || repeat || ctrlKey || metaKey || altKey) return;
  if (Object.hasOwn(KEYS, key.toLowerCase())) KEYS[key.toLowerCase()]();
  else if (/^[1-9]$/.test(key) && !$("other-form").hidden) {
    $("other-classes").children[key - 1]?.click();
  }
});
$("right").onclick = KEYS.r;
$("wrong").onclick = KEYS.w;
$("skip").onclick = KEYS.s;
$("take-back").onclick = KEYS.u;
$("other-form").onsubmit = (submitted) => {
  submitted.preventDefault();
  give("wrong", className($("other-label").value));
};
onEvents({
  choose(chosen) {
    choose(chosen);
    $("reviewing").scrollIntoView({ block: "nearest" });
  },
  change(filtered) {
    const { events, unsettled, error } = listing;
    const teaching = unsettled ? `Teaching the model ${counted(unsettled, "verdict")}…` : "";
    say("settling", error ? `Verdicts cannot be taught for now: ${error}` : teaching);
    if (filtered) return choose(events[0]);
    if (!event) return choose(waiting(events));
    if (!sending) event = listing.event?.id === event.id ? listing.event : event;
    show();
  },
});
