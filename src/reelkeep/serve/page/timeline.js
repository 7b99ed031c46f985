// A recording's player and its segments, from which a stretch is picked.
import { $, complain, make, row, say, showFile, wrapping } from "./dom.js";
import { onDrag } from "./dragging.js";
import { clock, percent, tenths } from "./format.js";
import { onModel } from "./model.js";
import { scoresMatter } from "./prediction.js";

const COLOURS = "#0072b2 #b84f00 #007a59 #a8527f #8a6100 #332288 #882255 #5f5f1f".split(" ");
const UNKNOWN_COLOUR = "#707070";
const DOUBTFUL_SCORE = 0.7;
const LEAST_DRAG_PIXELS = 6;

export let recording = null;
let [labelledSeconds, windowSeconds] = [null, 0];

// A class keeps its colour for as long as the page is open.
const colours = new Map();
function colourOf(label) {
  if (!colours.has(label)) colours.set(label, COLOURS[colours.size % COLOURS.length]);
  return colours.get(label);
}
onModel(({ classes }) => classes.forEach(colourOf));

// Without a timeline, as for a model with no class, the player knows the length.
const duration = () =>
  labelledSeconds ?? (Number.isFinite($("player").duration) ? $("player").duration : 0);
const place = (seconds) => `${(100 * seconds) / (duration() || 1)}%`;

function showPicked() {
  const [start, end] = [$("stretch-start").valueAsNumber, $("stretch-end").valueAsNumber];
  $("picked").hidden = !(start < end) || $("stretch-form").hidden;
  Object.assign($("picked").style, { left: place(start), width: place(end - start) });
}

function pick(start, end) {
  [$("stretch-start").value, $("stretch-end").value] = [start, end];
  complain("stretch-error");
  showPicked();
}

// A segment's edges may belong to its neighbours, so half a window of each is left out, but at most
// a quarter of the segment.
function choose({ start, end }) {
  $("player").currentTime = (start + end) / 2;
  const edge = Math.min(windowSeconds / 2, (end - start) / 4);
  const [first, last] = [start ? start + edge : 0, end < duration() ? end - edge : end];
  pick(Math.ceil(100 * first) / 100, Math.floor(100 * last) / 100);
}

function doubt(segment) {
  const { start, end, label, unknown } = segment;
  const text = `${clock(start)}–${clock(end)} ${unknown ? "unknown" : `${label}?`}`;
  return make("button", { className: "quiet", onclick: () => choose(segment) }, text);
}

export function showTimeline({ segments, duration: seconds, window = 0 }, file) {
  [labelledSeconds, windowSeconds] = [seconds, window];
  if (file !== recording) {
    recording = file;
    showFile($("player"), file);
    pick("", "");
    say("stretch-status");
  }
  $("bars").replaceChildren();
  $("segments").replaceChildren();
  for (const segment of segments) {
    const { start, end, label, score, unknown } = segment;
    const colour = unknown ? UNKNOWN_COLOUR : colourOf(label);
    const bar = make("span", { title: label }, label);
    Object.assign(bar.style, { left: place(start), width: place(end - start), background: colour });
    $("bars").append(bar);
    const jump = make("button", { onclick: () => choose(segment) }, wrapping(label));
    jump.style.borderColor = colour;
    const shown = unknown || !scoresMatter() ? "–" : percent(score);
    $("segments").append(row(jump, clock(start), clock(end), shown));
  }
  const doubts = segments.filter(({ unknown, score }) => unknown || score < DOUBTFUL_SCORE);
  $("doubts").replaceChildren(...doubts.map(doubt));
  $("doubtful").hidden = !doubts.length;
  $("labelled").hidden = !segments.length;
  $("timeline").hidden = false;
}

function drag([first], [last]) {
  if (!duration()) return;
  $("player").currentTime = last * duration();
  if (Math.abs(last - first) * $("strip").clientWidth < LEAST_DRAG_PIXELS) return;
  pick(
    ...[Math.min(first, last), Math.max(first, last)].map((share) => tenths(share * duration())),
  );
}

onDrag($("strip"), drag, drag);
$("player").ontimeupdate = () =>
  $("strip").style.setProperty("--now", place($("player").currentTime));
$("stretch-start").oninput = $("stretch-end").oninput = showPicked;
