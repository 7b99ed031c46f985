// The progress and the outcome of teaching, under the form that started it.
import { $, complain, say } from "./dom.js";
import { counted, sentence } from "./format.js";
import { UnknownOutcome } from "./learning.js";
import { onModel, refresh } from "./model.js";

const FEW_CLIPS = 20;
const PLACES = ["teach", "stretch"];

export let busy = false;

function outcome({ label, report, warnings }) {
  const lines = [
    `Learned ${counted(report.learned, "clip")} of ${label}.`,
    ...warnings.map(sentence),
  ];
  for (const move of report.moves) {
    lines.push(`Moved ${counted(move.clips, "clip")} here from ${move.old}.`);
  }
  for (const [name, clips] of Object.entries(report.replaced)) {
    lines.push(`This replaced ${counted(clips, "clip")} of ${name}.`);
  }
  if (report.skipped) lines.push(`${counted(report.skipped, "clip")} had been learned already.`);
  if (Object.hasOwn(report.cross_validation, label)) {
    const { accuracy, clips, confused_with } = report.cross_validation[label];
    const others = Object.keys(confused_with).join(", ");
    const confusion = others && `; confused with ${others}`;
    lines.push(`Cross-validated: ${accuracy.toFixed(0)}% of ${clips} right${confusion}.`);
    if (clips < FEW_CLIPS) lines.push("With so few clips, new footage often does much worse.");
  }
  return lines.join(" ");
}

function clear() {
  for (const place of PLACES) {
    say(`${place}-status`);
    complain(`${place}-error`);
  }
}

function setBusy(place, value) {
  busy = $("start").disabled = $("stretch-teach").disabled = value;
  $(`${place}-progress`).hidden = !value;
}

// Run `work(show)` in one of the PLACES. After a failure, `recover(error)` may return a last line.
// It resolves to the teaching if that succeeded.
export async function showTeaching(place, work, recover = () => "") {
  const show = (text, share) => {
    say(`${place}-status`, text);
    if (share === undefined) $(`${place}-progress`).removeAttribute("value");
    else $(`${place}-progress`).value = share;
  };
  clear();
  setBusy(place, true);
  let teaching = null;
  try {
    teaching = await work(show);
    await refresh();
    show(outcome(teaching));
  } catch (error) {
    await refresh();
    show("");
    const verdict = error instanceof UnknownOutcome ? "" : "Nothing was learned.";
    const lines = [verdict, error.message, recover(error)];
    complain(`${place}-error`, new Error(lines.filter(Boolean).join("\n")));
  }
  setBusy(place, false);
  return teaching;
}

onModel(() => busy || clear());
