// Repeats a read on request, but rests in between, so that a slow read cannot keep the server busy.
import { ApiError } from "./api.js";

const SHORTEST_REST_MS = 200;
const REST_PER_WORK = 3;
const IDLE_REST_PER_WORK = 100;
const RETRY_MS = 3000;

export class Pacer {
  /** The ApiError of the last read, if it failed. */
  error = null;
  /** How often it reads unasked, for what changes without an event. */
  periodMs = Infinity;
  #read;
  #afterRead;
  #timer;
  #rest;
  #lastTookMs = 0;
  #isReading = false;
  #next = null;
  #isClosed = false;

  /** Pacers that are given the same `rest` wait for each other. */
  constructor(read, afterRead, rest = { until: 0 }) {
    this.#rest = rest;
    this.#read = read;
    this.#afterRead = afterRead;
  }

  /** Read without a rest, because the user is waiting. */
  now() {
    if (this.#isReading) {
      this.#next = "now";
    } else {
      this.#run();
    }
  }

  soon() {
    if (this.#isReading) {
      this.#next ??= "soon";
    } else {
      this.#runIn(0);
    }
  }

  close() {
    this.#isClosed = true;
    clearTimeout(this.#timer);
  }

  #runIn(ms) {
    clearTimeout(this.#timer);
    if (ms < Infinity) {
      this.#timer = setTimeout(() => this.#runAfterRest(), ms);
    }
  }

  #runAfterRest() {
    const left = this.#rest.until - performance.now();
    if (left > 0) {
      this.#runIn(left);
    } else if (!document.hidden) {
      this.#run(); // A hidden tab reads everything when it is shown again.
    }
  }

  async #run() {
    clearTimeout(this.#timer);
    const began = performance.now();
    this.#isReading = true;
    this.#next = null;
    this.error = await this.#read().then(() => null, unlessABug);
    this.#isReading = false;
    if (this.#isClosed) {
      return;
    }
    // One slow read may only have met a busy browser, so it takes two to lengthen the rests.
    const tookMs = this.error ? 0 : performance.now() - began;
    const work = Math.min(tookMs, this.#lastTookMs);
    this.#lastTookMs = tookMs;
    const restMs = Math.max(SHORTEST_REST_MS, REST_PER_WORK * work);
    this.#rest.until = Math.max(this.#rest.until, performance.now() + restMs);
    if (this.#next === "now") {
      this.now();
    } else if (this.#next === "soon") {
      this.soon();
    } else if (this.error?.mayPass) {
      this.#runIn(RETRY_MS);
    } else {
      this.#runIn(Math.max(this.periodMs, IDLE_REST_PER_WORK * work));
    }
    this.#afterRead();
  }
}

function unlessABug(error) {
  if (!(error instanceof ApiError)) {
    reportError(error);
  }
  return error;
}
