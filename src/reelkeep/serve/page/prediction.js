// The answer for one clip.
import { $, make, row, say, wrapping } from "./dom.js";
import { percent } from "./format.js";
import { model } from "./model.js";

export const rejects = () => $("reject").checked && Boolean(model?.can_reject);
// Scores add up to 100% over the classes, so with one class they say nothing.
export const scoresMatter = () => model?.classes.length > 1;
export const headline = ({ unknown, label }) => (unknown ? "None of these" : label);

// Scores only compare the classes with each other, so a rejected clip is shown without them.
export function explanation({ unknown, top }) {
  if (unknown) return `This is unlike every class. The nearest is “${top[0].label}”.`;
  if ($("reject").checked && !rejects()) {
    return "To answer “None of these”, the model needs more clips of its classes.";
  }
  return scoresMatter() ? "" : "This is the only class. Teach another to compare it with.";
}

export function showPrediction(answer) {
  $("answer").replaceChildren(wrapping(headline(answer)));
  say("explanation", explanation(answer));
  const frame = (src, number) => make("img", { src, alt: `Sampled frame ${number + 1}` });
  $("frames").replaceChildren(...answer.frames.map(frame));
  const scoreRow = ({ label, score }) =>
    row(wrapping(label), make("progress", { value: score }), percent(score));
  const scored = answer.unknown || !scoresMatter() ? [] : answer.top;
  $("scores").replaceChildren(...scored.map(scoreRow));
  $("prediction").hidden = false;
}
