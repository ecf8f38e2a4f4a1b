// Draws the timeline on its canvas.
import { Brush } from "brick/brush.js";
import { bytes } from "brick/format.js";
import { LOOKS } from "brick/palette.js";
import { drawRange, drawRuler, ticksOf } from "brick/ruler.js";
import { labelOf } from "brick/run.js";
import { LABELS_WIDTH, RULER_HEIGHT } from "brick/viewport.js";

/** @typedef {import("brick/lane.js").Lane} Lane */
/** @typedef {import("brick/viewport.js").Row} Row */
/**
 * @typedef {object} Scene
 * @property {number | null} selected
 * @property {number | null} hovered
 * @property {Uint32Array} launched By the selected event.
 * @property {[number, number] | null} range
 * @property {import("brick/matches.js").Matches | null} matches
 */

// In pixels. Events narrower than a grain are drawn in crowds.
const GRAIN = 2;
const LEAST_TEXTURED = 6;
const LEAST_LABELLED = 26;
const MOST_ARROWS = 40;
// More markers than this would hide the events behind their lines.
const MOST_LINES = 60;
// The opacity of what a search did not find. Its labels keep theirs.
const DIMMED = 0.28;
const FONT = "12px system-ui, sans-serif";

export class Painter {
  /** @param {HTMLCanvasElement} canvas @param {App} app @param {import("brick/viewport.js").Viewport} view */
  constructor(canvas, { run, palette }, view) {
    this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { alpha: false }));
    this.run = run;
    this.view = view;
    this.brush = new Brush(this.context, view);
    this.looks = run.summary.subjects.map((subject) => palette.subject(subject));
  }

  /** A crowd of GPU work or gaps is as high as its share of the time.
   * @param {Lane} lane @param {number} y @param {number} height @param {string} type */
  #bars(lane, y, height, type) {
    const { view, run } = this;
    const { nsPerPixel } = view;
    const grain = GRAIN * nsPerPixel;
    const least = type === "stream" ? 0.25 : type === "idle" || type === "waits" ? 0.06 : 1;
    lane.forEachBar(view.start, view.end, grain, (id, start, end, busy) => {
      const look = this.looks[run.subjectIds[id]];
      const [x, width] = this.brush.across(start, end);
      if (run.length[id] < grain) {
        const part = Math.round(height * Math.max(least, Math.min(1, busy / Math.max(nsPerPixel, end - start))));
        this.brush.box(look.fill, x, y + height - part, width, part);
        return;
      }
      if (look.texture && width >= LEAST_TEXTURED) this.brush.useTexture(look);
      else this.brush.use(look.fill);
      this.context.fillRect(x, y, width > 3 ? width - 1 : width, height);
      if (run.subject(id).kind === "communication" && run.value[id] > 0) {
        const [from, waiting] = this.brush.across(start, start + run.value[id]);
        this.brush.useTexture(LOOKS.waiting);
        if (start + run.value[id] > view.start) this.context.fillRect(from, y, waiting, height);
      }
      const left = Math.max(x, LABELS_WIDTH) + 4;
      const room = x + width - left - 3;
      if (width >= LEAST_LABELLED) this.brush.text(labelOf(run.subject(id)), look.ink, left, y + height / 2, room);
    });
  }

  /** @param {Lane} lane @param {number} y @param {number} height @param {number} peak */
  #levels(lane, y, height, peak) {
    const { view, run } = this;
    lane.forEachBar(view.start, view.end, GRAIN * view.nsPerPixel, (id, start, end) => {
      const [x, width] = this.brush.across(start, end);
      const part = Math.max(1, Math.round(height * run.value[id] / peak));
      this.brush.box("--memory", x, y + height - part, width, part);
      const left = Math.max(x, LABELS_WIDTH) + 4;
      if (x + width - left > 60) this.brush.text(bytes(run.value[id]), "--ink", left, y + height - 9);
    });
  }

  /** @param {Lane} lane @param {number} y @param {number} height */
  #flags(lane, y, height) {
    const { view, run } = this;
    /** @type {[number, number][]} */
    const flags = [];
    lane.forEachBar(view.start, view.end, GRAIN * view.nsPerPixel, (id, start) => flags.push([id, view.xOf(start)]));
    flags.forEach(([id, x], i) => {
      const { fill } = this.looks[run.subjectIds[id]];
      this.brush.box(fill, Math.round(x), y, 1, height);
      this.brush.box(fill, Math.round(x), y, 5, 6);
      const room = (flags[i + 1]?.[1] ?? view.width) - x - 12;
      if (room < LEAST_LABELLED) return;
      // A match is drawn over the labels of the rest.
      const { name } = run.subject(id);
      this.brush.box("--paper", x + 6, y, Math.min(room, this.context.measureText(name).width) + 4, height);
      this.brush.text(name, "--ink", x + 8, y + height / 2, room);
    });
  }

  /** @param {Row} row @param {Lane | undefined} lane */
  #lane({ top, height, line }, lane) {
    if (!line || !lane) return;
    const { type } = line.track;
    const y = top - this.view.scroll;
    if (type === "memory") this.#levels(lane, y, height - 1, this.#peak(line.lane));
    else if (type === "markers") this.#flags(lane, y, height - 1);
    else this.#bars(lane, y, height - 1, type);
  }

  /** @param {Lane} lane */
  #peak(lane) {
    return this.run.value[lane.heaviest(0, lane.ids.length)];
  }

  #markerLines() {
    const { view, run, context } = this;
    const xs = new Set();
    for (const { track, lane } of run.lines) {
      if (track.type !== "markers") continue;
      const [first, last] = lane.within(view.start, view.end);
      for (let i = first; i < last && xs.size <= MOST_LINES; ++i) {
        if (run.subject(lane.ids[i]).type === "marker") xs.add(Math.round(view.xOf(lane.start[i])));
      }
    }
    context.globalAlpha = 0.55;
    for (const x of xs.size > MOST_LINES ? [] : xs) this.brush.box("--marker", x, RULER_HEIGHT, 1, view.height);
    context.globalAlpha = 1;
  }

  // Veils the time whose events the page lacks.
  #missing() {
    const { view, context } = this;
    const { is_whole, windows } = this.run.summary;
    if (is_whole) return;
    const edges = windows.map((window) => [window.start_ns, window.end_ns]).sort((a, b) => a[0] - b[0]).flat();
    edges.unshift(view.start);
    edges.push(view.end);
    for (let i = 0; i < edges.length; i += 2) {
      if (edges[i] >= edges[i + 1] || edges[i + 1] <= view.start) continue;
      const [x, width] = this.brush.across(edges[i], edges[i + 1]);
      context.globalAlpha = 0.8;
      this.brush.box("--raised", x, RULER_HEIGHT, width, view.height);
      context.globalAlpha = 1;
      if (width > 130) this.brush.text("Not in this page", "--faint", x + width / 2 - 45, view.height / 2);
    }
  }

  /** @param {number} id @param {number} thickness */
  #outline(id, thickness) {
    const { view, run, context } = this;
    const row = view.rowOfLine.get(run.line(id));
    if (!row || run.end(id) < view.start) return;
    const [x, width] = this.brush.across(run.start[id], run.end(id));
    context.lineWidth = thickness;
    context.strokeStyle = this.brush.colour("--ink");
    context.strokeRect(x - 0.5, row.top - view.scroll - 0.5, Math.max(3, width), row.height);
  }

  /** @param {number | null} launch @param {number} work */
  #arrow(launch, work) {
    const { view, run, context } = this;
    if (launch === null || run.subject(work).type === "idle") return;
    const [from, to] = [launch, work].map((id) => view.rowOfLine.get(run.line(id)));
    if (!from || !to) return;
    /** @param {number} ns */
    const near = (ns) => Math.max(-view.width, Math.min(2 * view.width, view.xOf(ns)));
    const [x0, y0] = [near(run.start[launch]) + 1, from.top - view.scroll];
    const [x1, y1] = [near(run.start[work]) + 1, to.top + to.height - view.scroll];
    const bend = Math.min(60, Math.abs(y0 - y1) / 2);
    context.lineWidth = 1.5;
    context.strokeStyle = this.brush.colour("--ink");
    context.stroke(new Path2D(`M${x0} ${y0} C${x0} ${y0 - bend} ${x1} ${y1 + bend + 6} ${x1} ${y1 + 6}`));
    this.brush.use("--ink");
    context.fill(new Path2D(`M${x1} ${y1} l4 8 h-8 z`));
  }

  /** @param {Row[]} rows */
  #headings(rows) {
    const { view, context } = this;
    for (const { top, height, group, line } of rows) {
      if (line) continue;
      const y = top - view.scroll;
      this.brush.box("--raised", 0, y, view.width, height - 1);
      context.font = `600 ${FONT}`;
      this.brush.use("--ink");
      context.fillText(view.folded.has(group) ? "▸" : "▾", 7, y + height / 2);
      context.fillText(group, 20, y + height / 2);
      context.font = FONT;
    }
  }

  /** @param {Row[]} rows */
  #labels(rows) {
    for (const { top, height, line } of rows) {
      if (!line) continue;
      const y = top - this.view.scroll;
      const isMemory = line.track.type === "memory";
      this.brush.box("--paper", 0, y - 4, LABELS_WIDTH, height + 8);
      if (line.depth > 0) continue;
      this.brush.text(line.track.label, "--ink", 20, y + (isMemory ? 13 : height / 2), LABELS_WIDTH - 24);
      if (isMemory) this.brush.text(`peak ${bytes(this.#peak(line.lane))}`, "--faint", 20, y + 30, LABELS_WIDTH - 24);
    }
  }

  /** @param {Scene} scene */
  paint({ selected, hovered, launched, range, matches }) {
    const { view, run, context } = this;
    const { canvas } = context;
    const [width, height] = [view.width, view.height].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.font = FONT;
    context.textBaseline = "middle";
    this.brush.lastFill = "";

    const rows = view.rows.filter((row) => row.top + row.height > view.scroll && row.top < view.scroll + view.height);
    const ticks = ticksOf(view);
    this.brush.box("--paper", 0, 0, view.width + 1, view.height + 1);
    for (const { x } of ticks) this.brush.box("--raised", x, 0, 1, view.height);
    context.globalAlpha = matches ? DIMMED : 1;
    for (const row of rows) this.#lane(row, row.line?.lane);
    context.globalAlpha = 1;
    if (matches) for (const row of rows) this.#lane(row, row.line && matches.laneOf(row.line));
    this.#missing();
    this.#labels(rows);
    this.#headings(rows);

    context.save();
    context.clip(new Path2D(`M${LABELS_WIDTH} 0 H${view.width} V${view.height} H${LABELS_WIDTH} z`));
    this.#markerLines();
    for (const [id, thickness] of /** @type {const} */ ([[hovered, 1], [selected, 2]])) {
      if (id === null) continue;
      this.#outline(id, thickness);
      this.#arrow(run.launch(id), id);
    }
    for (const work of launched.subarray(0, MOST_ARROWS)) this.#arrow(run.launch(work), work);
    context.restore();
    this.brush.lastFill = "";
    drawRuler(this.brush, ticks, run.summary.steps);
    if (range) drawRange(this.brush, range);
  }
}
