// Names of classes and files are the user's text: they reach the page only as text nodes.
export const $ = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export const row = (...cells) => make("tr", {}, ...cells.map((cell) => make("td", {}, cell)));

// A name as nodes, which may also wrap where it has an underscore or a slash for a space.
export const wrapping = (name) =>
  make("span", {}, ...name.split(/(?<=[_/])/).flatMap((part) => [part, make("wbr")]));

// A small button in a list. Screen readers hear what it acts on too.
export function action(text, subject, onclick) {
  const ariaLabel = `${text} ${subject}`;
  return make("button", { type: "button", className: "plain", ariaLabel, onclick }, text);
}

// Screen readers repeat a status whenever it is written, so the same text is not written twice.
export function say(id, text = "") {
  if ($(id).textContent !== text) $(id).textContent = text;
}

// Show an error, or without one clear it.
export function complain(id, error) {
  say(id, error?.message);
  $(id).hidden = !error;
}

export function showFile(video, file) {
  URL.revokeObjectURL(video.src);
  video.src = URL.createObjectURL(file);
}

// Call a function at once, and again so many seconds after each call, while `isWanted`.
export async function keepCalling(call, seconds, isWanted = () => true) {
  for (;;) {
    if (!document.hidden && isWanted()) await call();
    await pause(seconds);
  }
}

export const pause = (seconds) => new Promise((resume) => setTimeout(resume, 1000 * seconds));
