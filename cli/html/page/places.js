// Which events a finding is about: those of the sort that its id says, in the places that it names.
import { isSync, isWork } from "brick/run.js";

/** @typedef {import("brick/run.js").Run} Run */
/** @typedef {(subject: Subject, run: Run) => boolean} Sort */

// As in collector/analysis/summary/idle.cc.
const STALL_NS = 1e6;

/** @param {string[]} causes @returns {Sort} */
const idleIn = (...causes) => ({ type, name }, run) => type === "idle" && causes.includes(run.causes.get(name) ?? "");
/** @param {string[]} kinds @returns {Sort} */
const ofKind = (...kinds) => (subject, run) => kinds.includes(run.kernel(subject)?.source.summary.kind ?? "");
/** @param {RegExp} pattern @returns {Sort} */
const named = (pattern) => (subject) => isWork(subject) && pattern.test(subject.name);
/** @type {Sort} */
const idle = ({ type }) => type === "idle";
/** @type {Sort} */
const kernel = ({ type }) => type === "kernel";
const hostCode = idleIn("range", "untraced", "launch", "call", "jit");
// The names are those of collector/analysis/names/transfers.h.
/** @type {Sort} */
const hostCopy = ({ type, name }) => type === "transfer" && /^copy (host to device|device to host)/.test(name);

/** @type {Record<string, Sort>} */
const SORTS = {
  warm_up: idle,
  input_pipeline: hostCode,
  launch_bound: hostCode,
  between_graphs: hostCode,
  host_stall: hostCode,
  needless_syncs: isSync,
  steady_allocation: idleIn("allocation"),
  ping_pong_copies: hostCopy,
  pageable_copies: hostCopy,
  synchronous_copies: hostCopy,
  exposed_copies: hostCopy,
  unified_memory: ({ type }) => type === "transfer",
  device_copies: (subject, run) => subject.type === "transfer" && !hostCopy(subject, run),
  unfused_elementwise: ofKind("elementwise", "reduction"),
  unfused_attention: named(/softmax/i),
  layout_conversions: named(/nchwToNhwc|nhwcToNchw/i),
  no_tensor_cores: ofKind("matmul", "convolution"),
  misaligned_gemm: ofKind("matmul"),
  exposed_communication: ofKind("communication"),
  late_rank: ofKind("communication"),
  uneven_ranks: ofKind("communication"),
  large_brick_memory: ({ type }) => type === "brick",
};
// Their evidence has the name of the worst kernel.
const NAME_A_KERNEL = ["no_tensor_cores", "misaligned_gemm", "small_grid", "below_roof", "exposed_communication",
  "uncoalesced", "bank_conflicts", "register_spills", "low_occupancy"];

/** Whether a name stands in a text as a whole. @param {string} text @param {string} name */
function mentions(text, name) {
  for (let at = text.indexOf(name); at >= 0 && name; at = text.indexOf(name, at + 1)) {
    if (/^ ?$/.test(text.charAt(at - 1)) && /^[ ,;.]?$/.test(text.charAt(at + name.length))) return true;
  }
  return false;
}

/** @param {Run} run @param {Finding} finding */
export function eventsOf(run, { id: finding, place, evidence }) {
  const sort = SORTS[finding] ?? kernel;
  const { subjects, steps, bricks } = run.summary;
  const steadyNs = steps[steps.map((step) => step.is_warm_up).lastIndexOf(true) + 1]?.start_ns ?? Infinity;
  const hasWarmUp = steps.some((step) => step.is_warm_up);
  let ids = run.find((subject) => sort(subject, run), (id) => {
    if (finding === "host_stall") return run.length[id] >= STALL_NS;
    if (finding === "launch_bound" || finding === "between_graphs") return run.length[id] < STALL_NS;
    return finding !== "warm_up" || steps.length === 0 || run.start[id] < steadyNs;
  });
  /** A hint that would leave nothing is passed over. @param {(id: number) => boolean} has */
  const prefer = (has) => {
    const fewer = ids.filter(has);
    if (fewer.length > 0) ids = fewer;
  };
  /** @param {(subject: Subject) => boolean} has */
  const preferSubjects = (has) => {
    const chosen = subjects.map(has);
    prefer((id) => chosen[run.subjectIds[id]]);
  };

  if (finding !== "warm_up" && hasWarmUp) prefer((id) => run.start[id] >= steadyNs);
  if (NAME_A_KERNEL.includes(finding)) preferSubjects(({ name }) => mentions(evidence, name));
  if (place === null) return ids;
  // A stall before the first work is no gap on the timeline, but what the host did then is there.
  if (ids.length === 0) ids = run.find(({ name }) => mentions(place, name));
  // A brick comes after the one around it.
  const isInPlace = [false];
  for (const { parent, name, plain_name } of bricks.slice(1)) {
    isInPlace.push(isInPlace[parent] || mentions(place, name) || mentions(place, plain_name));
  }
  preferSubjects(({ name, brick }) => isInPlace[brick] || mentions(place, name));
  return ids;
}
