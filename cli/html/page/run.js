// A run's summary and its events. An event is an id: its position in each column.
import { Lane, lowerBound } from "brick/lane.js";

/** @typedef {{track: Track, depth: number, first: number, lane: Lane}} Line */

/** @param {Subject} subject */
export const isWork = ({ type }) => type === "kernel" || type === "transfer" || type === "graph";

/** @param {Subject} subject */
export const isSync = ({ type }) => type.endsWith("sync");

/** The bits of an event's marks, as in collector/export/explorer/tracks.h. */
export const JUDGED = 1;
export const LACKS_RANKS = 2 ** 31;
/** @param {number} finding */
export const markOf = (finding) => finding < 30 ? 2 << finding : 0;

/** What the timeline writes on it. @param {Subject} subject */
export const labelOf = ({ label, name }) => label ?? name;

/** Kernels of one name may differ in their code. @param {KernelRow} row */
export const kernelKey = (row) => `${row.cubin_hash} ${row.ptx_hash} ${row.name}`;

export class Run {
  /** @param {Summary} summary @param {Float64Array[]} columns */
  constructor(summary, [start, length, subjects, launches, value, marks]) {
    this.summary = summary;
    this.report = summary.report;
    this.size = start.length;
    this.start = start;
    this.length = length;
    this.subjectIds = Uint32Array.from(subjects);
    this.launches = launches;
    // Bytes, an error code, a counter's increase, a note's position, or a collective's wait for other ranks.
    this.value = value;
    this.marks = marks;
    /** @type {Map<string, unknown>} */
    this.cache = new Map();

    const { kernel_ns, memcpy_ns, memset_ns, graph_ns } = this.report.totals;
    this.gpuNs = kernel_ns + memcpy_ns + memset_ns + graph_ns;
    this.kernels = new Map(summary.kernels.map((kernel) => [kernelKey(kernel.source.summary), kernel]));
    // Only the report has their figures.
    for (const row of this.report.kernels) {
      const kernel = this.kernels.get(kernelKey(row));
      if (kernel) kernel.source.summary = row;
    }
    // The processes that are worth comparing, as positions.
    this.ranks = summary.processes.map((_, i) => i).filter((i) => summary.sums.some((sum) => sum.process_ns[i] > 0))
      .sort((a, b) => (this.report.processes[a].rank ?? 0) - (this.report.processes[b].rank ?? 0));

    const ids = new Uint32Array(this.size);
    for (let id = 0; id < ids.length; ++id) ids[id] = id;
    let first = 0;
    /** @type {Line[]} */
    this.lines = summary.tracks.flatMap((track) => track.lanes.map((size, depth) => ({
      track, depth, first, lane: new Lane(ids.subarray(first, first += size), this, track.type === "memory"),
    })));
    this.firsts = Uint32Array.from(this.lines, (line) => line.first);
  }

  /** @template Value @param {string} name @param {() => Value} make */
  once(name, make) {
    if (!this.cache.has(name)) this.cache.set(name, make());
    return /** @type {Value} */ (this.cache.get(name));
  }

  /** The event that a key such as "event:12" names. @param {string} key */
  eventOf(key) {
    const id = Number(key.match(/^event:(\d+)$/)?.[1]);
    return id < this.size ? id : null;
  }

  /** The step that a key such as "step:12" names, if the page has it. @param {string} key */
  stepOf(key) {
    return this.once("steps", () => new Map(this.summary.steps.map((step) => [`step:${step.index}`, step]))).get(key);
  }

  /** @param {number} id */
  end(id) {
    return this.start[id] + this.length[id];
  }

  /** @param {number} id */
  subject(id) {
    return this.summary.subjects[this.subjectIds[id]];
  }

  /** @param {number} id */
  line(id) {
    return this.lines[lowerBound(this.firsts, id + 1) - 1];
  }

  /** The call that launched some work, or the work that ended a gap. @param {number} id */
  launch(id) {
    return this.launches[id] === 0 ? null : this.launches[id] - 1;
  }

  /** The work that a call launched, or the calls inside a brick. @param {number} id */
  launched(id) {
    const { track } = this.line(id);
    if (track.type !== "calls" && track.type !== "bricks") return new Uint32Array();
    const isInside = new Uint8Array(this.size + 1);
    if (track.type === "calls") isInside[id + 1] = 1;
    for (const { track: other, lane } of track.type === "bricks" ? this.lines : []) {
      if (other.type !== "calls" || other.group !== track.group) continue;
      const from = lowerBound(lane.start, this.start[id]);
      for (const call of lane.ids.subarray(from, lowerBound(lane.start, this.end(id)))) isInside[call + 1] = 1;
    }
    return this.find(isWork, (work) => isInside[this.launches[work]] === 1);
  }

  /** Ids, in ascending order. @param {(subject: Subject) => boolean} has @param {(id: number) => boolean} [also] */
  find(has, also) {
    const chosen = Uint8Array.from(this.summary.subjects, (subject) => has(subject) ? 1 : 0);
    const ids = new Uint32Array(this.size);
    let found = 0;
    for (let id = 0; id < this.size; ++id) {
      if (chosen[this.subjectIds[id]] && (!also || also(id))) ids[found++] = id;
    }
    return ids.slice(0, found);
  }

  /** @param {Subject | Sum} subject */
  kernel({ kernel }) {
    return kernel === null ? null : this.summary.kernels[kernel];
  }

  /** Outermost first. @param {number} brick */
  bricksAround(brick) {
    const around = [];
    for (; brick !== 0; brick = this.summary.bricks[brick].parent) around.push(this.summary.bricks[brick]);
    return around.reverse();
  }

  /** @param {number} brick */
  path(brick) {
    return this.bricksAround(brick).map(({ name }) => name);
  }

  /** The line of the user's own code. @param {number | null} stack */
  site(stack) {
    return stack === null ? null : this.summary.stacks[stack].site;
  }

  /** Innermost first. @param {number | null} stack */
  frames(stack) {
    return stack === null ? [] : this.summary.stacks[stack].frames.map((frame) => this.summary.frames[frame]);
  }
}
