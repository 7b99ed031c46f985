// How an event and its verdict are worded.
const DAY = { weekday: "long", year: "numeric", month: "long", day: "numeric" };

export const dayOf = ({ at }) => new Date(at).toLocaleDateString(undefined, DAY);
export const timeOf = ({ at }) => new Date(at).toLocaleTimeString();

export function titleOf({ kind, alert, label }) {
  const named = alert === label ? label : `${alert} (${label})`;
  const titles = { alert: `Alert: ${named}`, near_miss: `Near miss: ${named}`, unknown: "Unknown" };
  return titles[kind] ?? label;
}

export const verdictOf = ({ verdict, taught }) =>
  ({ right: "Right", wrong: `Wrong, it was “${taught}”`, skip: "Skipped" })[verdict] ?? "";
