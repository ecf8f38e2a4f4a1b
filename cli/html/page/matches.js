// A set of highlighted events: what a search found, or what a finding is about.
import { wordsOf } from "brick/filter.js";
import { Lane, lowerBound } from "brick/lane.js";
import { labelOf } from "brick/run.js";
import { talliesOf } from "brick/tallies.js";

/** @typedef {import("brick/run.js").Run} Run */

/** The events that have all of these texts in a name. @param {Run} run @param {string[]} texts In lower case.
 * @param {(subject: Subject) => string} moreOf What else counts as a subject's name. */
function named(run, texts, moreOf) {
  const { kernels, subjects } = run.summary;
  const kernelNames = kernels.map(({ demangled, source }) => `${demangled} ${source.summary.name}`);
  /** @param {Subject} subject */
  const hasIt = (subject) => {
    const names = [subject.name, labelOf(subject), subject.type === "text" && subject.text, moreOf(subject),
      subject.kernel !== null && kernelNames[subject.kernel]].filter(Boolean).join("\n").toLowerCase();
    return texts.every((text) => names.includes(text));
  };
  // A wait and a part of the path are mostly named for an event that is itself on the timeline.
  /** @param {Subject} subject */
  const isEcho = ({ type }) => type === "idle" || type === "wait" || type === "path";
  const found = new Set(subjects.filter((one) => !isEcho(one) && hasIt(one)).map(({ name }) => name));
  const waits = new Set(subjects.filter(({ type }) => type === "wait").map(({ name }) => name));
  return run.find((one) => one.type !== "idle" && hasIt(one) && !(isEcho(one) && found.has(one.name)) &&
    !(one.type === "path" && waits.has(one.name)));
}

/** The first of these ways that finds anything decides. @param {Run} run @param {string} text */
export function search(run, text) {
  const query = text.trim().toLowerCase();
  const step = run.stepOf(query.replace(/^step\s+/, "step:"));
  const ways = [
    () => run.find(({ type, name }) => type === "idle" && /^idle(:|$)/.test(query) &&
      `idle: ${name}`.toLowerCase().startsWith(query)),
    () => step && Uint32Array.from(talliesOf(run, `step:${step.index}`, "work").flatMap(({ ids }) => [...ids])).sort(),
    () => named(run, [query], () => ""),
    () => run.lines.some(({ track }) => track.label.toLowerCase() === query) &&
      run.find(() => true, (id) => run.line(id).track.label.toLowerCase() === query),
    () => named(run, wordsOf(query), ({ kind, category }) => `${kind ?? ""} ${category ?? ""}`),
  ];
  for (const way of ways) {
    const ids = way();
    if (ids && ids.length > 0) return ids;
  }
  return new Uint32Array();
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
