// Which part of the page is shown: a site's review, or teaching and trying the model.
import { $ } from "./dom.js";
import { onModel } from "./model.js";

const listeners = [];
let started = false;

export const isReviewing = () => !$("site").hidden;

// Call a function whenever the review comes into view.
export const onReviewing = (listener) => listeners.push(listener);

function show(reviewing) {
  [$("site").hidden, $("model").hidden] = [!reviewing, reviewing];
  [$("to-review").ariaCurrent, $("to-model").ariaCurrent] = [reviewing, !reviewing];
  if (reviewing) for (const listener of listeners) listener();
}

$("to-review").onclick = () => show(true);
$("to-model").onclick = () => show(false);
onModel(({ has_site, classes, read_only }) => {
  const untaught = !classes.length && !read_only;
  $("views").hidden = !has_site;
  $("welcome").hidden = !untaught;
  document.body.classList.toggle("untaught", untaught);
  if (!started || !has_site) show(has_site);
  // The form is shown by another listener, which may come later.
  if (!started && untaught) queueMicrotask(() => $("label").focus());
  started = true;
});
