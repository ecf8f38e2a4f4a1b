// The page's address holds the view and its state: "#kernels?filter=gemm&sort=-Median".

// Browsers ignore a page that changes its address much more often than this.
const MOST_WRITES_A_SECOND = 12;

/** @typedef {Record<string, string | number | null>} Values Null and "" remove a value. */

export class Address {
  /** @param {string[]} views The first is that of an address which names none. */
  constructor(views) {
    this.states = new Map(views.map((view) => [view, new URLSearchParams()]));
    this.home = views[0];
    this.view = this.home;
    /** @type {number[]} */
    this.writes = [];
    this.timer = 0;
  }

  get #state() {
    return /** @type {URLSearchParams} */ (this.states.get(this.view));
  }

  /** Takes the browser's address. Returns whether the view's state is not what it last had. */
  read() {
    clearTimeout(this.timer);
    const [, view = "", query = ""] = location.hash.match(/^#([^?]*)\??(.*)/) ?? [];
    this.view = this.states.has(view) ? view : this.home;
    const before = this.#state.toString();
    this.states.set(this.view, new URLSearchParams(query));
    return before !== this.#state.toString();
  }

  /** @param {string} name */
  get(name) {
    return this.#state.get(name) ?? "";
  }

  /** Changes the present entry of the browser's history. @param {Values} values */
  set(values) {
    const before = this.#text();
    for (const [name, value] of Object.entries(values)) {
      if (value === null || value === "") this.#state.delete(name);
      else this.#state.set(name, String(value));
    }
    if (this.#text() === before) return;
    clearTimeout(this.timer);
    this.writes = this.writes.filter((time) => time > performance.now() - 1000);
    if (this.writes.length < MOST_WRITES_A_SECOND) this.#write();
    else this.timer = setTimeout(() => this.#write(), 1000 / MOST_WRITES_A_SECOND);
  }

  /** Starts a new entry, so that Back returns to the present one. @param {string} view */
  push(view) {
    this.#write();
    this.view = view;
    history.pushState(null, "", this.#text());
  }

  #text() {
    const query = this.#state.toString().replaceAll("%3A", ":").replaceAll("%2F", "/");
    return `#${this.view}${query && "?"}${query}`;
  }

  #write() {
    clearTimeout(this.timer);
    if (location.hash === this.#text()) return;
    this.writes.push(performance.now());
    history.replaceState(null, "", this.#text());
  }
}

/** The row that a part of an address names, if there is one.
 * @template Row @param {Row[]} rows @param {string | undefined} position @returns {Row | undefined} */
export const rowAt = (rows, position) => /^\d+$/.test(position ?? "") ? rows[Number(position)] : undefined;

/** "kernel:3" is ["kernel", "3"], and "range:10:20" is ["range", "10:20"]. @param {string} key */
export const splitKey = (key) => (key.match(/^([^:]*):?(.*)$/s) ?? []).slice(1);
