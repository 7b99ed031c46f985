// The dialog that confirms a change.
import { $ } from "./dom.js";
import { setName } from "./names.js";

// Resolve to whether the user agreed. With a `name`, #dialog-name offers that for editing.
export function confirmed(question, verb, name) {
  const input = $("dialog-name");
  $("dialog-text").textContent = question;
  $("dialog-accept").textContent = verb;
  input.hidden = input.disabled = name === undefined;
  input.dataset.renames = name ?? "";
  setName(input, name ?? "");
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
