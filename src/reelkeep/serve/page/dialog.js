// The dialog that confirms a change.
import { $ } from "./dom.js";
import { setName } from "./names.js";

// Resolve to whether the user agreed. To rename a class, its name is offered in #dialog-name.
export function confirmed(question, verb, renames) {
  const input = $("dialog-name");
  $("dialog-text").textContent = question;
  $("dialog-accept").textContent = verb;
  input.hidden = input.disabled = renames === undefined;
  input.dataset.renames = renames ?? "";
  setName(input, renames ?? "");
  $("dialog").returnValue = "";
  $("dialog").showModal();
  input.select();
  return new Promise((resolve) => {
    $("dialog").onclose = () => resolve($("dialog").returnValue === "agreed");
  });
}

$("dialog-cancel").onclick = () => $("dialog").close();
$("dialog-form").onsubmit = (event) => {
  event.preventDefault();
  $("dialog").close("agreed");
};
