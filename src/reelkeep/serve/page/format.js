// Numbers and names as text.
export const counted = (count, one, many = `${one}s`) => `${count} ${count === 1 ? one : many}`;
export const sentence = (text) => text.replace(/([^.?])$/, "$1.");
export const percent = (share) => `${(100 * share).toFixed(1)}%`;
export const tenths = (seconds) => Math.round(10 * seconds) / 10;

export function clock(seconds) {
  const rounded = tenths(seconds);
  return `${Math.floor(rounded / 60)}:${(rounded % 60).toFixed(1).padStart(4, "0")}`;
}

export function ago(seconds) {
  if (seconds < 90) return `${Math.max(Math.round(seconds), 0)} s ago`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min ago`;
  return `${Math.round(seconds / 3600)} h ago`;
}

export function bytes(count) {
  const power = Math.min(Math.floor(Math.log2(count || 1) / 10), 3);
  return `${(count / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}
