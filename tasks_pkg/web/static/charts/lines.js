// Keeps the lines of one metric current. It asks only for those whose jobs have changed.
import { post } from "../core/api.js";
import { Pacer } from "../core/pacer.js";
import { onChange } from "../core/stream.js";

const POINTS = 1000;
const MANY_LINES = 24;
/** The server has this many points of a finished curve at hand, without reading its file. */
const POINTS_OF_MANY_LINES = 250;

const restOfAllCharts = { until: 0 };

export class Lines {
  #metric;
  #entries = [];
  #settings = null;
  /** Each entry's line, by the entry's jobs. */
  #lines = new Map();
  #current = new Set();
  #isWanted = false;
  #pacer;
  #stopListening;

  constructor(metric, onRead) {
    this.#metric = metric;
    this.#pacer = new Pacer(() => this.#read(), onRead, restOfAllCharts);
    this.#stopListening = onChange(({ ids, everything }) => {
      const changed = new Set(ids);
      for (const jobs of this.#current) {
        if (everything || jobs.split(",").some((job) => changed.has(job))) {
          this.#current.delete(jobs);
        }
      }
      if (this.#missing().length) {
        this.#pacer.soon();
      }
    });
  }

  get error() {
    return this.#pacer.error;
  }

  /** Return an entry's line, unless it has yet to be read for the wanted axis. */
  of(entry) {
    const found = this.#lines.get(String(entry.jobs));
    return found?.axis === this.#settings.axis ? found.line : undefined;
  }

  /** Say what to read. Nothing is read for a chart that is out of sight. */
  want(entries, view, isInSight) {
    const settings = {
      axis: view.axis,
      window: view.xRange,
      averaged: view.smoothing > 0,
      points: entries.length > MANY_LINES ? POINTS_OF_MANY_LINES : POINTS,
    };
    const isNew = JSON.stringify(settings) !== JSON.stringify(this.#settings);
    const keys = entries.map((entry) => String(entry.jobs));
    const before = new Set(this.#entries.map((entry) => String(entry.jobs)));
    const hasNewEntries = keys.some((key) => !before.has(key));
    for (const key of [...before].filter((old) => !keys.includes(old))) {
      this.#lines.delete(key);
      this.#current.delete(key);
    }
    const cameIntoSight = isInSight && !this.#isWanted;
    if (isNew) {
      this.#settings = settings;
      this.#current.clear();
    }
    this.#entries = entries;
    this.#isWanted = isInSight;
    if (this.#missing().length && (isNew || cameIntoSight || hasNewEntries || this.error)) {
      this.#pacer.now();
    }
  }

  close() {
    this.#pacer.close();
    this.#stopListening();
  }

  #missing() {
    const groups = this.#isWanted ? this.#entries.map((entry) => entry.jobs) : [];
    return groups.filter((jobs) => !this.#current.has(String(jobs)));
  }

  async #read() {
    const [groups, settings] = [this.#missing(), this.#settings];
    // They count as current from now, so that a change during the request asks for them again.
    for (const jobs of groups) {
      this.#current.add(String(jobs));
    }
    try {
      const request = { metric: this.#metric, groups, ...settings };
      const lines = await post("/lines", request);
      for (const [index, line] of lines.entries()) {
        this.#lines.set(String(groups[index]), { line, axis: settings.axis });
      }
    } catch (error) {
      this.#current.clear();
      throw error;
    }
  }
}
