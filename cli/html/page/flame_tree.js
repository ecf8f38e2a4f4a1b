// Time as a tree: the GPU's work or the host's part in its idle time, by brick or by stack. A tree is
// known by its name in TREES, and a frame as "TREE:N".
import { rowAt, splitKey } from "brick/address.js";
import { fileAndLine, functionOf } from "brick/format.js";

/** @typedef {import("brick/run.js").Run} Run */

const TREES = ["merged", "apart", "stack", "host-merged", "host-apart", "host-stack"];

export class Frame {
  /** @param {string} name @param {Frame | null} parent @param {string} tree */
  constructor(name, parent, tree) {
    this.name = name;
    this.parent = parent;
    this.tree = tree;
    this.isOfTheHost = tree.startsWith("host");
    /** Those of its tree, in order of their making. @type {Frame[]} */
    this.all = parent?.all ?? [];
    this.key = `${tree}:${this.all.push(this) - 1}`;
    this.ns = 0;
    /** Only a leaf has these: positions among the sums, or among the waits. @type {number[]} */
    this.parts = [];
    /** @type {Map<string, Frame>} */
    this.children = new Map();
  }

  /** @param {string[]} names @param {string} leaf @param {string} identity Tells the leaf from others of its name.
   * @param {number} part @param {number} ns */
  add(names, leaf, identity, part, ns) {
    /** @type {Frame} */
    let frame = this;
    for (const [i, name] of [...names, leaf].entries()) {
      frame.ns += ns;
      const key = `${i === names.length ? identity : ""} ${name}`;
      const child = frame.children.get(key) ?? new Frame(name, frame, this.tree);
      frame.children.set(key, child);
      frame = child;
    }
    frame.ns += ns;
    frame.parts.push(part);
  }

  /** @returns {number[]} */
  allParts() {
    return [...this.parts, ...[...this.children.values()].flatMap((child) => child.allParts())];
  }
}

/** Outermost first. @param {Run} run @param {string} tree @param {Sum | Subject} place */
function namesOf(run, tree, { brick, stack }) {
  if (!tree.endsWith("stack")) {
    return run.bricksAround(brick).map(({ name, plain_name }) => tree.endsWith("merged") ? plain_name : name);
  }
  const names = run.frames(stack).map((place) => `${functionOf(place)} ${fileAndLine(place)}`).reverse();
  return names.length > 0 ? names : ["no stack on record"];
}

/** @param {Subject} wait @param {boolean} byStack */
function nameOfWait({ cause, name, state, is_next_launch, stack }, byStack) {
  if (byStack && is_next_launch && stack !== null) return "host code before this launch";
  return state ?? (cause === "range" && !byStack ? "its own code" : name);
}

/** @param {Run} run @param {string} tree */
export function treeOf(run, tree) {
  return run.once(`flame ${tree}`, () => {
    const { sums, waits, subjects } = run.summary;
    const root = new Frame(tree.startsWith("host") ? "All idle time" : "All GPU time", null, tree);
    if (!root.isOfTheHost) {
      sums.forEach((sum, i) => root.add(namesOf(run, tree, sum), sum.name, `#${sum.kernel}`, i, sum.gpu_ns));
      return root;
    }
    waits.forEach(({ subject, ns }, i) => {
      const wait = subjects[subject];
      const names = wait.cause === "queued" ? [] : namesOf(run, tree, wait);
      root.add(names, nameOfWait(wait, tree.endsWith("stack")), `#${wait.cause}`, i, ns);
    });
    return root;
  });
}

/** @param {Run} run @param {string} key */
export function frameOf(run, key) {
  const [tree, position] = splitKey(key);
  return TREES.includes(tree) ? rowAt(treeOf(run, tree).all, position) : undefined;
}
