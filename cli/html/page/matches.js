// A set of highlighted events: what a search found, or what a finding is about.
import { Lane, lowerBound } from "brick/lane.js";
import { labelOf } from "brick/run.js";

/** @typedef {import("brick/run.js").Run} Run */

/** @param {Run} run @param {string} text */
export function search(run, text) {
  const query = text.trim().toLowerCase();
  const { kernels, subjects } = run.summary;
  const inKernel = kernels.map(({ demangled, source }) =>
    `${demangled} ${source.summary.name}`.toLowerCase().includes(query));
  /** @param {Subject} subject */
  const hasIt = (subject) => `${subject.name}\n${labelOf(subject)}\n${subject.type === "text" ? subject.text : ""}`
    .toLowerCase().includes(query) || (subject.kernel !== null && inKernel[subject.kernel]);
  // A gap, a wait and a part of the path are mostly named for an event that is itself on the timeline.
  /** @param {Subject} subject */
  const isEcho = ({ type }) => type === "idle" || type === "wait" || type === "path";
  const found = new Set(subjects.filter((one) => !isEcho(one) && hasIt(one)).map(({ name }) => name));
  const waits = new Set(subjects.filter(({ type }) => type === "wait").map(({ name }) => name));
  return run.find((one) => one.type === "idle" ? query === "idle"
    : hasIt(one) && !(isEcho(one) && found.has(one.name)) && !(one.type === "path" && waits.has(one.name)));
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

  /** The next in time after an event, or else from a time on. It goes round at the end, and there must be one.
   * @param {number | null} id @param {number} time @param {boolean} back */
  next(id, time, back) {
    const { start } = this.run;
    /** @param {number} a @param {number} b */
    const leads = (a, b) => back ? this.#isBefore(b, a) : this.#isBefore(a, b);
    const later = this.ids.filter((other) =>
      id !== null ? leads(id, other) : back ? start[other] <= time : start[other] >= time);
    return (later.length > 0 ? later : this.ids).reduce((best, other) => leads(other, best) ? other : best);
  }

  longest() {
    const { length } = this.run;
    return this.ids.reduce((best, id) => length[id] > length[best] ? id : best);
  }
}
