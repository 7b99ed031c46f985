// The answer for one clip.
import { $, make, row, say } from "./dom.js";
import { percent } from "./format.js";
import { model } from "./model.js";

export const rejects = () => $("reject").checked && Boolean(model?.can_reject);
export const headline = ({ unknown, label }) => (unknown ? "None of these" : label);

// Scores only compare the classes with each other, so a rejected clip is shown without them.
export function explanation({ unknown, top }) {
  if (unknown) return `This is unlike every class. The nearest is “${top[0].label}”.`;
  if ($("reject").checked && !rejects()) {
    return "To answer “None of these”, the model needs more clips of its classes.";
  }
  return "";
}

export function showPrediction(answer) {
  say("answer", headline(answer));
  say("explanation", explanation(answer));
  const frame = (src, number) => make("img", { src, alt: `Sampled frame ${number + 1}` });
  $("frames").replaceChildren(...answer.frames.map(frame));
  const scoreRow = ({ label, score }) =>
    row(label, make("progress", { value: score }), percent(score));
  $("scores").replaceChildren(...(answer.unknown ? [] : answer.top.map(scoreRow)));
  $("prediction").hidden = false;
}
