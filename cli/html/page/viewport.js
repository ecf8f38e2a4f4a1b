// Which time and which rows the timeline shows, and where on its canvas they are.

/** @typedef {import("brick/run.js").Line} Line */
/** A lane, or the heading of a group. @typedef {{top: number, height: number, group: string, line?: Line}} Row */

// In CSS pixels.
export const LABELS_WIDTH = 132;
export const RULER_HEIGHT = 40;
const HEADING_HEIGHT = 26;
/** @type {Record<string, number>} */
const LANE_HEIGHTS = { stream: 26, memory: 44, calls: 22 };
const LANE_HEIGHT = 19;
const TRACK_GAP = 4;
const SHORTEST_NS = 50;
const MARGIN = 0.02;

export class Viewport {
  /** @param {import("brick/run.js").Run} run */
  constructor(run) {
    this.run = run;
    const { windows } = run.summary;
    this.first = Math.min(...windows.map((window) => window.start_ns));
    this.last = Math.max(...windows.map((window) => window.end_ns));
    if (windows.length === 0) [this.first, this.last] = [0, 0];
    this.start = 0;
    this.span = 1;
    this.width = LABELS_WIDTH + 1;
    this.height = 0;
    this.scroll = 0;
    /** @type {Set<string>} */
    this.folded = new Set();
    /** @type {Row[]} */
    this.rows = [];
    /** @type {Map<Line, Row>} */
    this.rowOfLine = new Map();
    this.fullHeight = 0;
    this.layOut();
  }

  layOut() {
    this.rows = [];
    this.rowOfLine.clear();
    let top = RULER_HEIGHT;
    for (const line of this.run.lines) {
      const { group, type, lanes } = line.track;
      if (group !== this.rows.at(-1)?.group) {
        this.rows.push({ top, height: HEADING_HEIGHT, group });
        top += HEADING_HEIGHT + (this.folded.has(group) ? 0 : TRACK_GAP);
      }
      if (this.folded.has(group)) continue;
      const row = { top, height: LANE_HEIGHTS[type] ?? LANE_HEIGHT, group, line };
      this.rows.push(row);
      this.rowOfLine.set(line, row);
      top += row.height + (line.depth === lanes.length - 1 ? TRACK_GAP : 0);
    }
    this.fullHeight = top;
  }

  get end() {
    return this.start + this.span;
  }

  get nsPerPixel() {
    return this.span / Math.max(1, this.width - LABELS_WIDTH);
  }

  /** @param {number} ns */
  xOf(ns) {
    return LABELS_WIDTH + (ns - this.start) / this.nsPerPixel;
  }

  /** @param {number} x */
  timeAt(x) {
    return this.start + (x - LABELS_WIDTH) * this.nsPerPixel;
  }

  /** @param {number} y */
  rowAt(y) {
    const at = y + this.scroll;
    return y < RULER_HEIGHT ? undefined : this.rows.find(({ top, height }) => top <= at && at < top + height);
  }

  /** It never strays from the events. @param {number} start @param {number} span */
  set(start, span) {
    const longest = Math.max(SHORTEST_NS, (this.last - this.first) * (1 + 2 * MARGIN));
    this.span = Math.min(longest, Math.max(SHORTEST_NS, span));
    const slack = this.span === longest ? this.span * MARGIN / (1 + 2 * MARGIN) : this.span / 2;
    this.start = Math.max(this.first - slack, Math.min(this.last + slack - this.span, start));
  }

  /** @param {number} from @param {number} to */
  fit(from, to, margin = MARGIN) {
    const span = Math.max(SHORTEST_NS, (to - from) * (1 + 2 * margin));
    this.set((from + to - span) / 2, span);
  }

  /** @param {number} factor @param {number} anchor The time that stays where it is. */
  zoom(factor, anchor) {
    const span = Math.max(SHORTEST_NS, this.span * factor);
    this.set(anchor - (anchor - this.start) * span / this.span, span);
  }

  /** @param {number} pixels */
  pan(pixels) {
    this.set(this.start + pixels * this.nsPerPixel, this.span);
  }
}
