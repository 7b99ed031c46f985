// Requests to the server.
const GET_TIMEOUT_MILLISECONDS = 60_000;

const given = new URLSearchParams(location.hash.slice(1)).get("token");
if (given) {
  localStorage.setItem("token", given);
  history.replaceState(null, "", location.pathname);
}
addEventListener("hashchange", () => location.reload());

// No answer came, so the request may or may not have been carried out.
export class Unreachable extends Error {
  message = "The server cannot be reached.";
}

async function send(route, body, signal) {
  const token = localStorage.getItem("token"); // Unlike sessionStorage, all tabs share it.
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const request = body
    ? { method: "POST", body, signal }
    : { signal: signal ?? AbortSignal.timeout(GET_TIMEOUT_MILLISECONDS) };
  const response = await fetch(`api/${route}`, { headers, ...request }).catch(() => null);
  if (response?.ok) return response;
  // A proxy answers from 502 up for a server that it cannot reach.
  if (!response || response.status >= 502) throw new Unreachable();
  const [{ status }, answer] = [response, await response.json().catch(() => null)];
  throw Object.assign(new Error(answer?.error ?? `The server answered ${status}.`), { status });
}

const cutOff = () => Promise.reject(new Unreachable());

// A GET, or with a form a POST. The error of a refusal has its `status`.
export const ask = async (route, body, signal) =>
  (await send(route, body, signal)).json().catch(cutOff);

export const download = async (route) => (await send(route)).blob().catch(cutOff);

export const query = (fields) => new URLSearchParams(fields);

// randomUUID is missing outside a secure context.
export const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export function form(fields, files = []) {
  const body = new FormData();
  for (const [key, value] of Object.entries(fields)) body.append(key, value);
  for (const file of files) body.append("file", file);
  return body;
}
