// Gives a screen the answer of a route, and keeps that answer current.
import { get, route } from "./api.js";
import { Pacer } from "./pacer.js";
import { redraw, retain } from "./redraw.js";
import { onChange } from "./stream.js";

const USUAL_PERIOD_MS = 10_000;

/**
 * Return `{ data, error, isOutdated }` for a route. Call this in every drawing that needs it.
 *
 * It is read again after any change in the pool, or with `about` after a change to one of those
 * ids, and also every `periodMs`. While other parameters are loading, the old data stays.
 */
export function live(path, params = {}, { about = null, periodMs = USUAL_PERIOD_MS } = {}) {
  const answer = retain(`live ${path}`, () => new LiveAnswer(path, periodMs));
  answer.want(params, about);
  return answer;
}

class LiveAnswer {
  data = null;
  #path;
  #params = null;
  #about = null;
  #answered = null;
  #pacer;
  #stopListening;

  constructor(path, periodMs) {
    this.#path = path;
    this.#pacer = new Pacer(() => this.#read(), redraw, { periodMs });
    this.#stopListening = onChange(({ ids, everything }) => {
      if (everything || !this.#about || this.#about.some((id) => ids.includes(id))) {
        this.#pacer.soon();
      }
    });
  }

  get error() {
    return this.isOutdated ? null : this.#pacer.error;
  }

  /** Whether the data is for other parameters than the wanted ones. */
  get isOutdated() {
    return this.#answered !== route(this.#path, this.#params);
  }

  want(params, about) {
    const isNew = !this.#params || route("", params) !== route("", this.#params);
    this.#params = params;
    this.#about = about;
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

  async #read() {
    const params = this.#params;
    const url = route(this.#path, params);
    try {
      this.data = await get(this.#path, params);
    } catch (error) {
      if (!error.mayPass || url !== this.#answered) {
        this.data = null;
      }
      throw error;
    } finally {
      this.#answered = url;
    }
  }
}
