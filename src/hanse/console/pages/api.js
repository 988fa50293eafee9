// The native API. The session's key travels in a header that only this origin's scripts can fill in.

const BASE = new URL("../hanse/v1/", location.href);
const SLOT = `hanse session ${BASE.pathname}`;

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasSession = () => localStorage.getItem(SLOT) !== null;

export async function request(method, path, { query = {}, body, signal, token } = {}) {
  const url = new URL(path, BASE);
  for (const [name, value] of Object.entries(query)) if (value) url.searchParams.set(name, value);
  const key = token ?? localStorage.getItem(SLOT) ?? "";
  const options = { method, headers: { Token: key }, body: body && JSON.stringify(body), signal, cache: "no-store" };
  const response = await fetch(url, options).catch((error) => {
    throw signal?.aborted ? error : new Refusal(0, "The server does not answer.");
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);
  const refusal = new Refusal(response.status, answer?.error?.message ?? `The server answered ${response.status}.`);
  if (response.status === 401 && !token && localStorage.getItem(SLOT) === key) {
    localStorage.removeItem(SLOT);
    dispatchEvent(new CustomEvent("signedout", { detail: refusal.message }));
  }
  throw refusal;
}

export const get = async (path, query, signal) => (await request("GET", path, { query, signal })).json();

export async function signIn(token) {
  if (!/^[!-~]+$/.test(token)) throw new Refusal(401, "That is not a token: a token has only ASCII letters and digits.");
  localStorage.setItem(SLOT, (await (await request("POST", "console/session", { token })).json()).key);
}

export async function signOut() {
  await request("DELETE", "console/session").catch(() => {});
  localStorage.removeItem(SLOT);
}

export async function* stream(path, query, signal) {
  const response = await request("GET", path, { query, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let chunk; !(chunk = await reader.read()).done; ) yield chunk.value;
}

export const jobPath = (name, part = "") => `jobs/${encodeURIComponent(name)}${part && `/${part}`}`;
