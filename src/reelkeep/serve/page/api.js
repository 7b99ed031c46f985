// Requests to the server.
const GET_TIMEOUT_MILLISECONDS = 60_000;

const given = new URLSearchParams(location.hash.slice(1)).get("token");
if (given) {
  sessionStorage.setItem("token", given);
  history.replaceState(null, "", location.pathname);
}
addEventListener("hashchange", () => location.reload());

// No answer came, so the request may or may not have been carried out.
export class Unreachable extends Error {
  message = "The server cannot be reached.";
}

// A GET, or with a form a POST. The error of a refusal has its `status`.
export async function ask(route, body) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const request = body
    ? { method: "POST", body }
    : { signal: AbortSignal.timeout(GET_TIMEOUT_MILLISECONDS) };
  const response = await fetch(`api/${route}`, { headers, ...request }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (response?.ok && answer) return answer;
  // A proxy answers from 502 up for a server that it cannot reach.
  if (!response || response.ok || response.status >= 502) throw new Unreachable();
  const { status } = response;
  throw Object.assign(new Error(answer?.error ?? `The server answered ${status}.`), { status });
}

export function form(fields, files = []) {
  const body = new FormData();
  for (const [key, value] of Object.entries(fields)) body.append(key, value);
  for (const file of files) body.append("file", file);
  return body;
}
