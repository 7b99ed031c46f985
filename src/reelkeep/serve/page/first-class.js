// The choice that a new model's first class settles: the region.
import { clips, preview } from "./clip-list.js";
import { $, say } from "./dom.js";
import { onDrag } from "./dragging.js";
import { model, onModel } from "./model.js";
import { showRegion, stages } from "./stages.js";

const STEPS = 1000; // A region's edges are rounded to thousandths of the picture.
const LEAST_SIDE = 0.02;

let drawn = null;

// Return the fields that carry the choice.
export const firstClassFields = () => (drawn ? { region: drawn.join(",") } : {});

function regionBetween(first, last) {
  const [x, y] = [0, 1].map((axis) =>
    [first[axis], last[axis]].map((at) => Math.round(STEPS * at)),
  );
  const steps = [Math.min(...x), Math.min(...y), Math.abs(x[1] - x[0]), Math.abs(y[1] - y[0])];
  return steps.map((count) => count / STEPS);
}

const drawing = () => document.body.classList.contains("drawing");

function show(isDrawing) {
  document.body.classList.toggle("drawing", isDrawing);
  say("draw-region", isDrawing ? "Stop drawing" : drawn ? "Draw it again" : "Draw a region");
  $("clear-region").hidden = !drawn;
  const part = drawn ? "only the region" : "the whole picture";
  const settled = `The model will look at ${part}. The first class settles this.`;
  say("region-note", isDrawing ? "Drag over the picture, around the action." : settled);
  showRegion(model.settings.region ?? drawn);
}

$("draw-region").onclick = () => {
  if (drawing()) return show(false);
  const visible = () => stages.findLast((stage) => stage.offsetParent);
  if (!visible() && clips.length) preview(clips[0]);
  if (!visible()) {
    return say(
      "region-note",
      "For a picture to draw on, start the camera, or add a clip that this browser can play.",
    );
  }
  show(true);
  visible().scrollIntoView({ block: "nearest" });
};
$("clear-region").onclick = () => {
  drawn = null;
  show(false);
};
for (const stage of stages) {
  const move = (first, last) => drawing() && showRegion(regionBetween(first, last));
  onDrag(stage, move, (first, last) => {
    if (!drawing()) return;
    const region = regionBetween(first, last);
    const tooSmall = Math.min(...region.slice(2)) < LEAST_SIDE;
    if (!tooSmall) drawn = region;
    show(tooSmall);
  });
}
onModel(({ choices }) => {
  $("region-choice").hidden = !choices.includes("region");
  if ($("region-choice").hidden) drawn = null;
  show(false);
});
