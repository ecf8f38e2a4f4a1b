// Events that follow one another in a row. Drawing one costs by the pixel, not by the event.

/** The first position from `low` on whose value is at least `limit`. It is quickest when that is near.
 * @param {Float64Array | Uint32Array} values @param {number} limit */
export function lowerBound(values, limit, low = 0) {
  let high = low;
  for (let stride = 1; high < values.length && values[high] < limit; stride *= 2) {
    low = high + 1;
    high += stride;
  }
  high = Math.min(high, values.length);
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (values[middle] < limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

export class Lane {
  /**
   * @param {Uint32Array} ids In order of time.
   * @param {import("brick/run.js").Run} run
   * @param {boolean} byValue Whether the highest value stands for a crowd, instead of the longest event.
   */
  constructor(ids, run, byValue) {
    const size = ids.length;
    this.ids = ids;
    this.start = new Float64Array(size);
    this.end = new Float64Array(size);
    this.weight = new Float64Array(size);
    this.busyBefore = new Float64Array(size + 1);
    // A segment tree of the heaviest event's position.
    this.tree = new Uint32Array(2 * size);
    for (let i = 0; i < size; ++i) {
      const id = ids[i];
      this.start[i] = run.start[id];
      this.end[i] = run.start[id] + run.length[id];
      this.weight[i] = byValue ? run.value[id] : run.length[id];
      this.busyBefore[i + 1] = this.busyBefore[i] + run.length[id];
      this.tree[size + i] = i;
    }
    for (let i = size - 1; i > 0; --i) this.tree[i] = this.#heavier(this.tree[2 * i], this.tree[2 * i + 1]);
  }

  /** @param {number} a @param {number} b */
  #heavier(a, b) {
    return this.weight[b] > this.weight[a] ? b : a;
  }

  /** The id of the heaviest of these positions. @param {number} from @param {number} to */
  heaviest(from, to) {
    let best = from;
    for (from += this.ids.length, to += this.ids.length; from < to; from >>>= 1, to >>>= 1) {
      if (from & 1) best = this.#heavier(best, this.tree[from++]);
      if (to & 1) best = this.#heavier(best, this.tree[--to]);
    }
    return this.ids[best];
  }

  /** The positions of the events that touch a time. @param {number} from @param {number} to */
  within(from, to) {
    const first = lowerBound(this.end, from);
    return [first, lowerBound(this.start, to, first)];
  }

  /** @param {number} time */
  nearest(time) {
    const next = Math.min(lowerBound(this.end, time), this.ids.length - 1);
    return this.ids[next > 0 && time - this.end[next - 1] < this.start[next] - time ? next - 1 : next];
  }

  /**
   * Visits each event of at least `grain`, and as one crowd the shorter ones that start in one grain.
   * Grains count from time 0, so that a pan does not regroup them.
   * @param {number} from @param {number} to @param {number} grain
   * @param {(id: number, start: number, end: number, busy: number) => void} visit
   */
  forEachBar(from, to, grain, visit) {
    const { start, end, busyBefore } = this;
    for (let [i, last] = this.within(from - grain, to + grain), next; i < last; i = next) {
      next = i + 1;
      if (end[i] - start[i] < grain) {
        next = lowerBound(start, (Math.floor(start[i] / grain) + 1) * grain, next);
        if (end[next - 1] - start[next - 1] >= grain) --next;
      }
      visit(next === i + 1 ? this.ids[i] : this.heaviest(i, next), start[i], end[next - 1],
        busyBefore[next] - busyBefore[i]);
    }
  }
}
