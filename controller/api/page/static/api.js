// Calls the controller with the user's own token, which stays in this tab and travels only in a header.

const ROOT = new URL("../", import.meta.url);
const TOKEN = `baryon-token:${ROOT.pathname}`;
const PATIENCE_SECONDS = 60;

/** Its `status` is 0 if no answer came. */
export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const session = {
  get token() {
    return sessionStorage.getItem(TOKEN);
  },
  set token(token) {
    if (token) sessionStorage.setItem(TOKEN, token);
    else sessionStorage.removeItem(TOKEN);
  },
  onExpiry: () => {},
};

/** Gives a Response that succeeded. `read` may take its body within the same time limit. */
export async function send(path, { query = {}, body, signal, seconds = PATIENCE_SECONDS }, read) {
  const url = new URL(path.slice(1), ROOT);
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values].flat()) if (value != null && value !== "") url.searchParams.append(name, value);
  }
  const headers = { ...(session.token && { "X-Auth-Token": session.token }) };
  if (body) headers["Content-Type"] = "application/json";
  try {
    const reply = await fetch(url, {
      method: body ? "POST" : "GET",
      body: body && JSON.stringify(body),
      headers,
      cache: "no-store",
      redirect: "error",
      signal: AbortSignal.any([AbortSignal.timeout(seconds * 1000), ...(signal ? [signal] : [])]),
    });
    if (reply.ok) return await read(reply);
    const refusal = await reply.json().catch(() => null);
    throw new ApiError(reply.status, refusal?.NeutronError?.message ?? `The answer was ${reply.status}.`);
  } catch (error) {
    signal?.throwIfAborted();
    if (error.status === 401) session.onExpiry(error.message);
    throw error instanceof ApiError ? error : new ApiError(0, "The controller does not answer.");
  }
}

/** Gives the JSON, or null for 204. */
export function call(path, options = {}) {
  return send(path, options, (reply) => (reply.status === 204 ? null : reply.json()));
}
