// A set of highlighted events: what a search found, or what a finding is about.
import { Lane, lowerBound } from "brick/lane.js";

/** @typedef {import("brick/run.js").Run} Run */

/** @param {Run} run @param {string} query In lower case. */
export function search(run, query) {
  const kernels = run.summary.kernels.map(({ demangled, source }) =>
    `${demangled} ${source.summary.name}`.toLowerCase().includes(query));
  // A gap has the name of its cause, which is itself on the timeline.
  return run.find(({ type, name, text, kernel }) => type === "idle" ? query === "idle"
    : name.toLowerCase().includes(query) || (kernel !== null && kernels[kernel]) ||
      (type === "text" && (text ?? "").toLowerCase().includes(query)));
}

export class Matches {
  /** @param {Run} run @param {Uint32Array} ids In ascending order. */
  constructor(run, ids) {
    this.run = run;
    this.ids = ids;
    /** @type {Map<import("brick/run.js").Line, Lane>} */
    this.lanes = new Map();
  }

  /** @param {import("brick/run.js").Line} line */
  laneOf(line) {
    if (!this.lanes.has(line)) {
      const [from, to] = [line.first, line.first + line.lane.ids.length].map((id) => lowerBound(this.ids, id));
      this.lanes.set(line, new Lane(this.ids.subarray(from, to), this.run, line.track.type === "memory"));
    }
    return this.lanes.get(line);
  }

  /** @param {number} a @param {number} b */
  #isBefore(a, b) {
    const { start } = this.run;
    return start[a] < start[b] || (start[a] === start[b] && a < b);
  }

  /** Its place in order of time, from 1. 0 if it is no match. @param {number | null} id */
  rank(id) {
    if (id === null || this.ids[lowerBound(this.ids, id)] !== id) return 0;
    return this.ids.reduce((rank, other) => this.#isBefore(other, id) ? rank + 1 : rank, 1);
  }

  /** The next in time, going round at the end. There must be one. @param {number | null} id @param {boolean} back */
  next(id, back) {
    /** @param {number} a @param {number} b */
    const leads = (a, b) => back ? this.#isBefore(b, a) : this.#isBefore(a, b);
    const later = id === null ? this.ids : this.ids.filter((other) => leads(id, other));
    return (later.length > 0 ? later : this.ids).reduce((best, other) => leads(other, best) ? other : best);
  }

  longest() {
    const { length } = this.run;
    return this.ids.reduce((best, id) => length[id] > length[best] ? id : best);
  }
}
