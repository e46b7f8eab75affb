// Listens to the pool's stream of changes, and connects again after an outage.
import { get, NO_SERVER, route } from "./api.js";
import { redraw } from "./redraw.js";

const RETRY_MS = 2000;
const LONGEST_SILENCE_MS = 20_000;

/** The state is "connecting" at first, and then "live" or "offline", which has a problem. */
export const pool = { state: "connecting", problem: "" };

const listeners = new Set();
let source;
let timer;

/** Call a listener with each `{ ids, everything }`. Return a function that ends this. */
export function onChange(listener) {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

/** Have everything on the page read again, as after an action of the user's. */
export function refreshAll() {
  announce({ ids: [], everything: true });
}

export function connect() {
  // A hidden tab costs the server nothing, and takes none of the browser's few connections.
  document.addEventListener("visibilitychange", open);
  open();
}

function open() {
  close();
  if (document.hidden) {
    return;
  }
  source = new EventSource(route("/changes"));
  source.onmessage = (event) => receive(JSON.parse(event.data));
  source.onerror = explainAndRetry;
  source.addEventListener("alive", expectSignOfLife);
  expectSignOfLife();
}

function close() {
  source?.close();
  clearTimeout(timer);
}

function receive(change) {
  expectSignOfLife();
  setState(change.problem ? "offline" : "live", change.problem ?? "");
  if (!change.problem) {
    announce(change);
  }
}

function announce(change) {
  for (const listener of listeners) {
    listener(change);
  }
}

/** A tunnel can die without closing its connections. */
function expectSignOfLife() {
  clearTimeout(timer);
  timer = setTimeout(() => {
    setState("offline", NO_SERVER);
    open();
  }, LONGEST_SILENCE_MS);
}

/** A stream does not say why it has failed, but an ordinary request does. */
async function explainAndRetry() {
  close();
  timer = setTimeout(open, RETRY_MS);
  const failed = source;
  const problem = await get("/batches", { limit: 1 }).then(
    () => "The server has ended the stream of changes.",
    (error) => error.message,
  );
  if (source === failed) {
    setState("offline", problem);
  }
}

function setState(state, problem) {
  if (state !== pool.state || problem !== pool.problem) {
    Object.assign(pool, { state, problem });
    redraw();
  }
}
