// A site's events, newest first, with their filters and the share of alerts that were right.
import { ask, query } from "./api.js";
import { cameras } from "./cameras.js";
import { $, complain, keepCalling, make, row, say, wrapping } from "./dom.js";
import { dayOf, timeOf, titleOf, verdictOf } from "./event-words.js";
import { counted } from "./format.js";
import { model, onModel } from "./model.js";
import { isReviewing, onReviewing } from "./views.js";

const POLL_SECONDS = 2;

export let listing = null; // The JSON of /api/events, once there is one.
let pages = []; // The numbers of the last events of the pages that are newer than this one.
let [asked, current] = [0, null];
const handlers = { choose() {}, change() {} };

// `choose(event)` is called for a press on one, and `change(filtered)` for each new listing.
export const onEvents = (own) => Object.assign(handlers, own);

// A day begins and ends in the browser's time zone. Events have their times in UTC.
function dayBounds() {
  if (!$("filter-day").value) return {};
  const [since, until] = [0, 1].map((days) => {
    const moment = new Date(`${$("filter-day").value}T00:00`);
    moment.setDate(moment.getDate() + days);
    return moment.toISOString().replace("Z", "");
  });
  return { since, until };
}

function fillChoices(key, names) {
  const [select, other] = [$(`filter-${key}`), key === "camera" ? "label" : "camera"];
  if (select === document.activeElement && select.options.length > 1) return; // It may be open.
  const [chosen, only] = [select.value, $(`filter-${other}`).value];
  const waiting = listing.unreviewed.filter((each) => !only || each[other] === only);
  const option = (value) => {
    const events = sum(waiting.filter((each) => each[key] === value));
    return make("option", { value }, events ? `${value} (${events})` : value);
  };
  const values = new Set([...names, ...listing.unreviewed.map((each) => each[key]), chosen]);
  values.delete("");
  select.replaceChildren(make("option", { value: "" }, "All"), ...[...values].map(option));
  select.value = chosen;
}

const sum = (counts) => counts.reduce((total, each) => total + each.events, 0);

function item(event) {
  const what = make("span", {}, wrapping(titleOf(event)), " ", make("small", {}, verdictOf(event)));
  const parts = [make("time", {}, timeOf(event)), what, make("small", {}, wrapping(event.camera))];
  const button = make("button", { onclick: () => handlers.choose(event) }, ...parts);
  Object.assign(button, { value: event.id, ariaCurrent: event.id === current });
  return button;
}

function show() {
  const { events, more, unreviewed, weeks } = listing;
  const items = events.flatMap((event, at) =>
    at && dayOf(events[at - 1]) === dayOf(event)
      ? [item(event)]
      : [make("h3", {}, dayOf(event)), item(event)],
  );
  $("events").replaceChildren(...(events.length ? items : [make("p", {}, "There are none.")]));
  [$("newer").hidden, $("older").hidden] = [!pages.length, !more];
  const fits = (each) =>
    ["camera", "label"].every((key) => [each[key], ""].includes($(`filter-${key}`).value));
  say("unreviewed", `${sum(unreviewed.filter(fits)).toLocaleString()} to review`);
  const weekRow = ({ alert, week, reviewed, right }) =>
    row(wrapping(alert), week, `${Math.round((100 * right) / reviewed)}% of ${reviewed}`);
  $("weeks").replaceChildren(...weeks.map(weekRow));
  if (!weeks.length) $("weeks").append(row("None reviewed", "", ""));
}

export function markCurrent(id) {
  current = id;
  for (const button of $("events").querySelectorAll("button")) {
    button.ariaCurrent = button.value === id;
    const top = button.offsetTop - $("events").scrollTop;
    if (button.value === id && (top < 0 || top > $("events").clientHeight - button.offsetHeight)) {
      $("events").scrollTop = button.offsetTop;
    }
  }
}

export async function updateEvents(filtered = false) {
  const number = ++asked;
  const filters = ["show", "camera", "label"].map((key) => [key, $(`filter-${key}`).value]);
  const fields = { ...Object.fromEntries(filters), ...dayBounds(), older_than: pages.at(-1) ?? "" };
  try {
    const minutes_east = -new Date().getTimezoneOffset();
    const latest = await ask(`events?${query({ ...fields, minutes_east, id: current ?? "" })}`);
    if (number !== asked && !filtered) return; // A later request has overtaken this one.
    complain("events-error");
    const listed = (each) => JSON.stringify({ ...each, event: null });
    const changed = filtered || listed(latest) !== listed(listing);
    listing = latest;
    fillChoices("camera", cameras.map((each) => each.name));
    fillChoices("label", model.classes);
    if (changed) show();
    handlers.change(filtered);
  } catch (error) {
    complain("events-error", error);
  }
}

function turnTo(newerPages) {
  pages = newerPages;
  updateEvents(true);
}

// After a choice with the pointer, the keys belong to the review again.
let pointing = false;
$("filters").onpointerdown = () => (pointing = true);
$("filters").onkeydown = () => (pointing = false);
$("filters").onchange = ({ target }) => {
  if (pointing) target.blur();
  turnTo([]);
};
$("filters").onsubmit = (event) => event.preventDefault();
$("older").onclick = () => turnTo([...pages, listing.events.at(-1).number]);
$("newer").onclick = () => turnTo(pages.slice(0, -1));
onReviewing(() => {
  if (!listing && !Object.keys(model.alerts).length) $("filter-show").value = "all";
  updateEvents();
});
onModel(({ outdated_alerts: alerts }) => {
  const which = `${counted(alerts.length, "alert")} (${alerts.join(", ")})`;
  const advice = "Run “reelkeep tune” again, to know what is found and how often it is false.";
  say("retune", alerts.length ? `Teaching has moved the model under ${which}. ${advice}` : "");
});
keepCalling(updateEvents, POLL_SECONDS, isReviewing);
