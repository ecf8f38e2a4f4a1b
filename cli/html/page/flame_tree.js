// The whole run's GPU time as a tree, by brick or by stack.
import { fileAndLine, functionOf } from "brick/format.js";

export class Frame {
  /** @param {string} name @param {Frame | null} parent */
  constructor(name, parent) {
    this.name = name;
    this.parent = parent;
    this.ns = 0;
    /** Only work has one. @type {string | null} */
    this.kind = null;
    /** @type {KernelRow | undefined} */
    this.kernel = undefined;
    /** @type {Map<string, Frame>} */
    this.children = new Map();
  }

  /** @param {string[]} names @param {string} work @param {string} kind @param {number} ns
   * @param {KernelRow} [kernel] */
  add(names, work, kind, ns, kernel) {
    if (ns <= 0) return;
    /** @type {Frame} */
    let frame = this;
    for (const [i, name] of [...names, work].entries()) {
      frame.ns += ns;
      const key = `${i === names.length} ${name}`;
      const child = frame.children.get(key) ?? new Frame(name, frame);
      frame.children.set(key, child);
      frame = child;
    }
    Object.assign(frame, { ns: frame.ns + ns, kind, kernel });
  }
}

/** @param {import("brick/run.js").Run} run @param {boolean} mergesLayers */
export function byBrick({ report, summary, gpuNs }, mergesLayers) {
  const root = new Frame("All GPU time", null);
  const plain = new Map(mergesLayers ? summary.bricks.map((brick) => [brick.name, brick.plain_name]) : []);
  const outsideNs = report.kernels.map((kernel) => kernel.total_ns);
  const [rest, restKind] = report.totals.graph_ns > 0
    ? ["copies, memsets and whole graphs", "other"] : ["copies and memsets", "transfer"];
  for (const brick of report.bricks) {
    const names = brick.path.map((name) => plain.get(name) ?? name);
    let restNs = brick.self_gpu_ns;
    for (const { index, gpu_ns } of brick.kernels) {
      const kernel = report.kernels[index];
      root.add(names, kernel.short_name, kernel.kind, gpu_ns, kernel);
      outsideNs[index] -= gpu_ns;
      restNs -= gpu_ns;
    }
    root.add(names, rest, restKind, restNs);
  }
  report.kernels.forEach((kernel, i) => root.add([], kernel.short_name, kernel.kind, outsideNs[i], kernel));
  root.add([], rest, restKind, gpuNs - root.ns);
  return root;
}

/** @param {import("brick/run.js").Run} run */
export function byStack(run) {
  const root = new Frame("All GPU time", null);
  for (const { stack, name, kind, kernel, gpu_ns } of run.summary.stack_times) {
    const names = run.frames(stack).map((place) => `${functionOf(place)} ${fileAndLine(place)}`).reverse();
    root.add(names.length > 0 ? names : ["no stack on record"], name, kind, gpu_ns,
      kernel === null ? undefined : run.summary.kernels[kernel].source.summary);
  }
  return root;
}
