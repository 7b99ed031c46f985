// Sending a change to the model, and saying how it went.
import { ask, form, Unreachable } from "./api.js";
import { complain, say } from "./dom.js";
import { sentence } from "./format.js";
import { refresh } from "./model.js";

const NO_ANSWER = "The server did not answer. Once it does, this list shows whether that was done.";

// The outcome is shown in the status and the error of `place`. Resolve to whether it was done.
// A `revision` is the model's when the user was asked, so that they change only what they saw.
export async function change(place, route, fields, outcome) {
  say(`${place}-status`, "Changing the model…");
  complain(`${place}-error`);
  try {
    const answer = await ask(route, form(fields));
    await refresh();
    say(`${place}-status`, [outcome(answer), ...(answer.warnings ?? []).map(sentence)].join(" "));
    return true;
  } catch (error) {
    await refresh();
    say(`${place}-status`);
    complain(`${place}-error`, error instanceof Unreachable ? new Error(NO_ANSWER) : error);
    return false;
  }
}
