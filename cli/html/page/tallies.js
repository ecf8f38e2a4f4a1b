// Adds up the events of a scope by name. A scope is a key: "range:FROM:TO" is a stretch of time,
// "step:N" is one step, and "event:ID" is the work that a call or a brick launched.
import { rowAt, splitKey } from "brick/address.js";
import { isSync, isWork, labelOf } from "brick/run.js";

/** @typedef {import("brick/run.js").Run} Run */
/** @typedef {"work" | "idle" | "calls" | "bricks"} Part */
/** @typedef {{ids: Uint32Array, nsOf: (id: number) => number}} Counted */
/** @typedef {Counted & {key: string, label: string, ns: number}} Tally */

/** @type {Record<Part, (subject: Subject) => boolean>} */
const PARTS = {
  work: isWork,
  idle: ({ type }) => type === "wait",
  calls: (subject) => subject.type === "call" || isSync(subject),
  bricks: ({ type }) => type === "brick" || type === "replayed brick",
};

/** It never reaches past the page's events. @param {Run} run @param {string} key @returns {[number, number] | null} */
export function rangeOf({ summary: { windows } }, key) {
  const [from, to] = key.match(/^range:(-?\d+):(-?\d+)$/)?.slice(1).map(Number) ?? [];
  const first = Math.max(from, Math.min(...windows.map((window) => window.start_ns)));
  const last = Math.min(to, Math.max(...windows.map((window) => window.end_ns)));
  return first < last ? [first, last] : null;
}

/** @param {Run} run @param {Part} part @param {(id: number) => Stretch} stretchOf @returns {Counted} */
function clipped(run, part, stretchOf) {
  /** @param {number} id */
  const nsOf = (id) => Math.min(stretchOf(id).end_ns, run.end(id)) - Math.max(stretchOf(id).start_ns, run.start[id]);
  return { ids: run.find(PARTS[part], (id) => nsOf(id) > 0), nsOf };
}

/** A step has the calls and bricks that start in it, their work whenever it runs, and the GPU's waits in its time.
 * @param {Run} run @param {Step} step @param {Part} part @returns {Counted} */
function ofStep(run, { parts }, part) {
  if (part === "idle") return clipped(run, part, (id) => parts[run.subject(id).process ?? 0]);
  // Work with no launch on record is from before the recording, unless the trace has no calls at all.
  const hasCalls = run.lines.some(({ track }) => track.type === "calls");
  const ids = run.find(PARTS[part], (id) => {
    const { process, type } = run.line(id).track;
    const own = parts[process ?? 0];
    const call = type === "calls" || type === "bricks" ? id : run.launch(id);
    return call === null ? !(hasCalls && type === "stream") &&
      own.start_ns <= run.start[id] && run.start[id] < own.end_ns
      : own.host_start_ns <= run.start[call] && run.start[call] < own.host_end_ns;
  });
  return { ids, nsOf: (id) => run.length[id] };
}

/** @param {Run} run @param {string} scope @param {Part} part @returns {Counted | null} */
function countedIn(run, scope, part) {
  const [range, step, event] = [rangeOf(run, scope), run.stepOf(scope), run.eventOf(scope)];
  if (step) return ofStep(run, step, part);
  if (event !== null) return { ids: run.launched(event), nsOf: (id) => run.length[id] };
  const stretch = range && { start_ns: range[0], end_ns: range[1] };
  return stretch && clipped(run, part, () => stretch);
}

/** Leaves out each that lies inside another on its thread, so that no time counts twice.
 * @param {Run} run @param {number[]} ids */
function outermost(run, ids) {
  /** @type {Map<Track, number>} */
  const covered = new Map();
  return ids.sort((a, b) => run.start[a] - run.start[b] || a - b).filter((id) => {
    const { track } = run.line(id);
    if (run.start[id] < (covered.get(track) ?? -Infinity)) return false;
    covered.set(track, run.end(id));
    return true;
  });
}

/** @param {Run} run @param {string} scope @param {Part} part @returns {Tally[]} */
export function talliesOf(run, scope, part) {
  const counted = countedIn(run, scope, part);
  if (!counted) return [];
  /** @type {Map<string, number[]>} */
  const names = new Map();
  for (const id of counted.ids) {
    const label = labelOf(run.subject(id));
    if (!names.get(label)?.push(id)) names.set(label, [id]);
  }
  return [...names].map(([label, all], i) => {
    const ids = Uint32Array.from(part === "bricks" ? outermost(run, all) : all).sort();
    const ns = ids.reduce((sum, id) => sum + counted.nsOf(id), 0);
    return { key: `tally:${part}:${i}:${scope}`, label, ids, nsOf: counted.nsOf, ns };
  });
}

/** @param {Run} run @param {string} key What follows "tally:" in a tally's key. */
export function tallyOf(run, key) {
  const [part, rest] = splitKey(key);
  const [position, scope] = splitKey(rest);
  return Object.hasOwn(PARTS, part) ? rowAt(talliesOf(run, scope, /** @type {Part} */ (part)), position) : undefined;
}
