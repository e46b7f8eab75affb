// Gives a screen the answer of a route, and keeps that answer current.
import { get, route } from "./api.js";
import { Pacer } from "./pacer.js";
import { redraw, retain } from "./redraw.js";
import { onChange } from "./stream.js";

const USUAL_PERIOD_MS = 10_000;

/**
 * Return `{ data, error, isOutdated }` for a route. Call this in every drawing that needs it.
 *
 * It is read again every `periodMs`, and after any change but a job's new output. With `outputOf`,
 * which gives the jobs in some data, their output counts too. With `about`, only changes to those
 * ids count. While other parameters are loading, the old data stays.
 */
export function live(path, params = {}, { periodMs = USUAL_PERIOD_MS, ...interest } = {}) {
  const answer = retain(`live ${path}`, () => new LiveAnswer(path));
  answer.want(params, interest, periodMs);
  return answer;
}

class LiveAnswer {
  data = null;
  #path;
  #params = null;
  #interest = {};
  #answered = null;
  /** The new data may be about jobs that the old was not. */
  #changedDuringRead = null;
  #pacer;
  #stopListening;

  constructor(path) {
    this.#path = path;
    this.#pacer = new Pacer(() => this.#read(), redraw);
    this.#stopListening = onChange((change) => this.#onChange(change));
  }

  get error() {
    return this.isOutdated ? null : this.#pacer.error;
  }

  /** Whether the data is for other parameters than the wanted ones. */
  get isOutdated() {
    return this.#answered !== route(this.#path, this.#params);
  }

  want(params, interest, periodMs) {
    this.#pacer.periodMs = periodMs;
    const isNew = !this.#params || route("", params) !== route("", this.#params);
    this.#params = params;
    this.#interest = interest;
    if (isNew) {
      this.#pacer.now();
    }
  }

  refresh() {
    this.#pacer.now();
  }

  close() {
    this.#pacer.close();
    this.#stopListening();
  }

  #onChange({ ids, only_output: isOnlyOutput, everything }) {
    for (const id of ids) {
      this.#changedDuringRead?.add(id);
    }
    if (everything || !(this.#interest.about || isOnlyOutput) || this.#watchesAny(new Set(ids))) {
      this.#pacer.soon();
    }
  }

  #watchesAny(ids) {
    const { about, outputOf } = this.#interest;
    return (about ?? (this.data && outputOf?.(this.data)) ?? []).some((id) => ids.has(id));
  }

  async #read() {
    const params = this.#params;
    const url = route(this.#path, params);
    this.#changedDuringRead = new Set();
    try {
      this.data = await get(this.#path, params);
      if (this.#watchesAny(this.#changedDuringRead)) {
        this.#pacer.soon();
      }
    } catch (error) {
      if (!error.mayPass || url !== this.#answered) {
        this.data = null;
      }
      throw error;
    } finally {
      this.#answered = url;
      this.#changedDuringRead = null;
    }
  }
}
