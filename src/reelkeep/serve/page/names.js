// Class names, and a hint for one that is probably another spelling of a known class.
import { $, make } from "./dom.js";
import { model, onModel } from "./model.js";

const SEPARATORS = /[\s_.,/\\\-\u2010-\u2015\u200b]+/g;

export const className = (text) => text.normalize("NFC").trim();

// The rule of reelkeep.data.names: 1.5 is not 15, and -1 is not 1.
function bare(name) {
  const folded = name.normalize("NFKC").toLowerCase();
  const gap = (found, at) =>
    /\d/.test(folded[at + found.length] ?? "") && /\d/.test(folded[at - 1] ?? "0") ? " " : "";
  return folded.replace(SEPARATORS, gap) || folded;
}

// Warn while the user types. An input with text in `data-renames` holds a new name for that class.
export function checkName(input) {
  const [name, renamed] = [className(input.value), input.dataset.renames];
  const others = (model?.classes ?? []).filter((each) => each !== renamed);
  const known = others.includes(name);
  const alike = !known && others.find((each) => bare(each) === bare(name));
  input.setCustomValidity(input.value && !name ? "Enter a name." : "");
  const hint = $(`${input.id}-hint`);
  const joining = known && renamed ? "Another class has this name. You can join them next." : "";
  hint.textContent = alike ? `This would be a second class beside “${alike}”. ` : joining;
  if (alike && !renamed) {
    const onclick = () => setName(input, alike);
    hint.append(make("button", { type: "button", className: "plain", onclick }, `Use “${alike}”`));
  }
}

export function setName(input, name) {
  input.value = name;
  checkName(input);
}

for (const input of [$("label"), $("stretch-label"), $("dialog-name"), $("other-label")]) {
  input.addEventListener("input", () => checkName(input));
  onModel(() => checkName(input));
}
onModel(({ classes }) => {
  $("known").replaceChildren(...classes.map((value) => make("option", { value })));
});
