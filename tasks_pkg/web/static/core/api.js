// Calls the HTTP API. The cookie carries the token.

export const NO_SERVER = "The dashboard's server does not answer. Is `jobyard ui` still running?";

/** `status` is the HTTP status, or 0 if there was no answer. */
export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether the same request may succeed later, although nothing in the pool has changed. */
  get mayPass() {
    return this.status === 0 || this.status >= 500;
  }
}

/** Return a route's address. A list repeats its parameter, and an empty value is left out. */
export function route(path, params = {}) {
  const pairs = Object.entries(params)
    .flatMap(([name, value]) => [value].flat().map((item) => [name, item]))
    .filter(([, value]) => String(value ?? ""));
  return `/api/v1${path}${pairs.length ? `?${new URLSearchParams(pairs)}` : ""}`;
}

export function get(path, params) {
  return request(route(path, params), {}, keepingLargeIntegers);
}

export function post(path, body) {
  return send("POST", path, body);
}

export function put(path, body) {
  return send("PUT", path, body);
}

function send(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  return request(route(path), { method, headers, body: JSON.stringify(body) });
}

/** A number would round a 64-bit seed. `JSON.stringify` writes such a value as it came. */
function keepingLargeIntegers(_, value, context) {
  const isRounded = !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source);
  return isRounded ? JSON.rawJSON(context.source) : value;
}

async function request(url, options, reviver) {
  let response;
  let answer;
  try {
    response = await fetch(url, options);
    answer = response.status === 204 ? null : JSON.parse(await response.text(), reviver);
  } catch {
    throw new ApiError(0, NO_SERVER);
  }
  if (!response.ok) {
    throw new ApiError(response.status, answer.detail);
  }
  return answer;
}
