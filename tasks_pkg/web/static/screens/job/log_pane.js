// Holds a stretch of a log, and follows its end for as long as the reader stays there.
import { get } from "../../core/api.js";
import { create, h, render } from "../../core/dom.js";
import { Pacer } from "../../core/pacer.js";
import { onChange } from "../../core/stream.js";
import { button } from "../../parts/controls.js";
import { empty, loading, notice } from "../../parts/states.js";

const MOST_BYTES = 1_000_000;
/** Short pieces are joined, so that a day of single lines does not make thousands of elements. */
const SHORT_PIECE = 4000;
const NEAR_THE_END_PX = 40;

export class LogPane {
  node = create(h("div.stack"));
  #path;
  #attempt;
  #marked;
  /** Consecutive pages of the log. */
  #pages = [];
  #wanted = null;
  #pacer = new Pacer(
    () => this.#read(),
    () => this.#draw(),
  );
  #stopListening;

  /** With `offset`, it starts at that line, and not at the end. */
  constructor(job, attempt, offset) {
    this.#path = `/jobs/${job}/log`;
    this.#attempt = attempt;
    this.#marked = offset ? Number(offset) : null;
    this.#stopListening = onChange(({ ids, everything }) => {
      if (everything || ids.includes(job)) {
        this.#pacer.soon();
      }
    });
    this.#pacer.now();
    this.#draw();
  }

  close() {
    this.#pacer.close();
    this.#stopListening();
  }

  get #box() {
    return this.node.querySelector("pre");
  }

  get #isAtTheEnd() {
    const box = this.#box;
    return !box || box.scrollHeight - box.scrollTop - box.clientHeight < NEAR_THE_END_PX;
  }

  get #isFull() {
    return this.#pages.at(-1).end - this.#pages[0].start > MOST_BYTES;
  }

  #get(place) {
    return get(this.#path, { attempt: this.#attempt, ...place });
  }

  async #read() {
    const wanted = this.#wanted;
    this.#wanted = null;
    if (!this.#pages.length) {
      await this.#start();
    } else if (wanted === "earlier") {
      await this.#readEarlier();
    } else if (wanted === "later" || this.#isAtTheEnd || !this.#isFull) {
      await this.#readLater(wanted === "later");
    }
  }

  async #start() {
    const places = this.#marked === null ? [{}] : [{ end: this.#marked }, { start: this.#marked }];
    this.#pages = await Promise.all(places.map((place) => this.#get(place)));
    this.#draw();
    const mark = this.node.querySelector("mark");
    this.#box?.scrollTo(
      0,
      mark ? mark.offsetTop - this.#box.clientHeight / 2 : this.#box.scrollHeight,
    );
  }

  async #readEarlier() {
    const [first] = this.#pages;
    this.#pages.unshift(await this.#get({ attempt: first.attempt, end: first.start }));
    const fromTheEnd = this.#box.scrollHeight - this.#box.scrollTop;
    this.#draw();
    this.#box.scrollTop = this.#box.scrollHeight - fromTheEnd;
  }

  async #readLater(wasAsked) {
    const last = this.#pages.at(-1);
    const page = await this.#get({ start: last.end });
    const follows = this.#marked === null && this.#isAtTheEnd && !wasAsked;
    if (
      page.attempt !== last.attempt ||
      page.start !== last.end ||
      (follows && page.end < page.size)
    ) {
      this.#marked = null;
      await this.#start();
      return;
    }
    if (last.text.length < SHORT_PIECE) {
      this.#pages[this.#pages.length - 1] = {
        ...page,
        start: last.start,
        text: last.text + page.text,
      };
    } else {
      this.#pages.push(page);
    }
    while (follows && this.#isFull) {
      this.#pages.shift();
    }
    this.#draw();
    if (follows) {
      this.#box?.scrollTo(0, this.#box.scrollHeight);
    }
  }

  #draw() {
    const error = this.#pacer.error;
    const content = this.#pages.length ? this.#content() : !error && loading();
    render(this.node, [error && notice(error.message, "problem"), content]);
  }

  #content() {
    const [first, last] = [this.#pages[0], this.#pages.at(-1)];
    if (!last.attempt) {
      return empty("It has not started", "Its log appears here as soon as it does.");
    }
    if (!last.size && !last.open_line) {
      return empty("The log is empty", "Whatever the job prints appears here.");
    }
    const more = (direction) => () => {
      this.#wanted = direction;
      this.#pacer.now();
    };
    return h(
      "pre.text.log",
      { tabindex: 0, "aria-label": "Log" },
      first.start > 0 && button("Show earlier lines", more("earlier")),
      this.#pages.map((page) =>
        h("span", { key: `${page.start} ${!page.text}` }, this.#textOf(page)),
      ),
      last.open_line,
      (last.end < last.size || this.#isFull) && button("Show later lines", more("later")),
    );
  }

  #textOf({ start, text }) {
    if (start !== this.#marked) {
      return text;
    }
    const [line] = text.split("\n", 1);
    return [h("mark", line), text.slice(line.length)];
  }
}
