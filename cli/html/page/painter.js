// Draws the timeline on its canvas.
import { bytes, duration, instant } from "brick/format.js";
import { LABELS_WIDTH, RULER_HEIGHT } from "brick/viewport.js";

/** @typedef {import("brick/lane.js").Lane} Lane */
/** @typedef {import("brick/palette.js").Look} Look */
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
const TICK_SPACING = 130;
const STEPS_TOP = 20;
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
    this.looks = run.summary.subjects.map((subject) => palette.subject(subject));
    /** @type {Map<string, string>} */
    this.colours = new Map();
    /** @type {Map<Look, CanvasPattern | string>} */
    this.patterns = new Map();
    /** @type {Map<string, number>} */
    this.widths = new Map();
    this.lastFill = "";
  }

  restyle() {
    this.colours.clear();
    this.patterns.clear();
  }

  /** @param {string} name A colour, or a variable of the style. */
  #colour(name) {
    let colour = this.colours.get(name);
    if (colour === undefined) {
      colour = getComputedStyle(document.body).getPropertyValue(name).trim() || name;
      this.colours.set(name, colour);
    }
    return colour;
  }

  /** @param {string} name */
  #use(name) {
    if (name !== this.lastFill) this.context.fillStyle = this.#colour(this.lastFill = name);
  }

  /** @param {Look} look */
  #useTexture(look) {
    let pattern = this.patterns.get(look);
    if (!pattern) {
      const tile = /** @type {CanvasRenderingContext2D} */ (
        Object.assign(document.createElement("canvas"), { width: 6, height: 6 }).getContext("2d"));
      tile.fillStyle = this.#colour(look.fill);
      tile.fillRect(0, 0, 6, 6);
      tile.fillStyle = this.#colour(look.ink);
      tile.globalAlpha = look.texture === "dots" ? 0.35 : 0.2;
      if (look.texture === "dots") tile.fillRect(2, 2, 2, 2);
      else for (let i = 0; i < 6; ++i) tile.fillRect(i, 5 - i, 1, 1);
      this.patterns.set(look, pattern = this.context.createPattern(tile.canvas, "repeat") ?? look.fill);
    }
    this.context.fillStyle = pattern;
    this.lastFill = "";
  }

  /** @param {string} colour @param {number} x @param {number} y @param {number} width @param {number} height */
  #box(colour, x, y, width, height) {
    this.#use(colour);
    this.context.fillRect(x, y, width, height);
  }

  /** Cut to fit. @param {string} text @param {string} colour @param {number} x @param {number} y */
  #text(text, colour, x, y, room = Infinity) {
    let length = 0;
    let fitting = 0;
    for (let width = 0; length < text.length && width <= room; ++length) {
      if (width + 10 <= room) fitting = length;
      const letter = text[length];
      if (!this.widths.has(letter)) this.widths.set(letter, this.context.measureText(letter).width);
      width += this.widths.get(letter) ?? 0;
      if (width > room) text = fitting < 2 ? "" : `${text.slice(0, fitting)}…`;
    }
    if (!text) return;
    const { context } = this;
    const opacity = context.globalAlpha;
    this.#use(opacity < 1 ? "--dim-ink" : colour);
    context.globalAlpha = 1;
    context.fillText(text, x, y);
    context.globalAlpha = opacity;
  }

  /** Whole pixels, near the canvas. @param {number} start @param {number} end */
  #across(start, end) {
    const left = Math.max(LABELS_WIDTH - 4, Math.round(this.view.xOf(start)));
    return [left, Math.max(1, Math.min(this.view.width + 4, Math.round(this.view.xOf(end))) - left)];
  }

  /** A crowd of GPU work or gaps is as high as its share of the time.
   * @param {Lane} lane @param {number} y @param {number} height @param {string} type */
  #bars(lane, y, height, type) {
    const { view, run } = this;
    const { nsPerPixel } = view;
    const grain = GRAIN * nsPerPixel;
    const least = type === "stream" ? 0.25 : type === "idle" ? 0.06 : 1;
    lane.forEachBar(view.start, view.end, grain, (id, start, end, busy) => {
      const look = this.looks[run.subjectIds[id]];
      const [x, width] = this.#across(start, end);
      if (run.length[id] < grain) {
        const part = Math.round(height * Math.max(least, Math.min(1, busy / Math.max(nsPerPixel, end - start))));
        this.#box(look.fill, x, y + height - part, width, part);
        return;
      }
      if (look.texture && width >= LEAST_TEXTURED) this.#useTexture(look);
      else this.#use(look.fill);
      this.context.fillRect(x, y, width > 3 ? width - 1 : width, height);
      const left = Math.max(x, LABELS_WIDTH) + 4;
      const room = x + width - left - 3;
      if (width >= LEAST_LABELLED) this.#text(run.subject(id).name, look.ink, left, y + height / 2, room);
    });
  }

  /** @param {Lane} lane @param {number} y @param {number} height @param {number} peak */
  #levels(lane, y, height, peak) {
    const { view, run } = this;
    lane.forEachBar(view.start, view.end, GRAIN * view.nsPerPixel, (id, start, end) => {
      const [x, width] = this.#across(start, end);
      const part = Math.max(1, Math.round(height * run.value[id] / peak));
      this.#box("--memory", x, y + height - part, width, part);
      const left = Math.max(x, LABELS_WIDTH) + 4;
      if (x + width - left > 60) this.#text(bytes(run.value[id]), "--ink", left, y + height - 9);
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
      this.#box(fill, Math.round(x), y, 1, height);
      this.#box(fill, Math.round(x), y, 5, 6);
      const room = (flags[i + 1]?.[1] ?? view.width) - x - 12;
      if (room < LEAST_LABELLED) return;
      // A match is drawn over the labels of the rest.
      const { name } = run.subject(id);
      this.#box("--paper", x + 6, y, Math.min(room, this.context.measureText(name).width) + 4, height);
      this.#text(name, "--ink", x + 8, y + height / 2, room);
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
    for (const x of xs.size > MOST_LINES ? [] : xs) this.#box("--marker", x, RULER_HEIGHT, 1, view.height);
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
      const [x, width] = this.#across(edges[i], edges[i + 1]);
      context.globalAlpha = 0.8;
      this.#box("--raised", x, RULER_HEIGHT, width, view.height);
      context.globalAlpha = 1;
      if (width > 130) this.#text("Not in this page", "--faint", x + width / 2 - 45, view.height / 2);
    }
  }

  /** @param {number} id @param {number} thickness */
  #outline(id, thickness) {
    const { view, run, context } = this;
    const row = view.rowOfLine.get(run.line(id));
    if (!row || run.end(id) < view.start) return;
    const [x, width] = this.#across(run.start[id], run.end(id));
    context.lineWidth = thickness;
    context.strokeStyle = this.#colour("--ink");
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
    context.strokeStyle = this.#colour("--ink");
    context.stroke(new Path2D(`M${x0} ${y0} C${x0} ${y0 - bend} ${x1} ${y1 + bend + 6} ${x1} ${y1 + 6}`));
    this.#use("--ink");
    context.fill(new Path2D(`M${x1} ${y1} l4 8 h-8 z`));
  }

  #ticks() {
    const { view } = this;
    const least = Math.max(1, TICK_SPACING * view.nsPerPixel);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
    const first = Math.ceil(Math.max(0, view.start) / step);
    return Array.from({ length: Math.max(0, Math.ceil(view.end / step) - first) }, (_, i) => ({
      x: Math.round(view.xOf((first + i) * step)), label: instant((first + i) * step, step, view.end),
    }));
  }

  /** @param {{x: number, label: string}[]} ticks */
  #ruler(ticks) {
    const { view } = this;
    const { steps } = this.run.summary;
    this.#box("--paper", 0, 0, view.width, RULER_HEIGHT);
    for (const { x, label } of ticks) {
      this.#box("--line", x, 0, 1, RULER_HEIGHT);
      this.#text(label, "--faint", x + 4, STEPS_TOP / 2);
    }
    let drawnTo = 0;
    steps.forEach((step, i) => {
      const end = Math.min(step.end_ns, steps[i + 1]?.start_ns ?? Infinity);
      if (end < view.start || step.start_ns > view.end) return;
      const [x, width] = this.#across(step.start_ns, end);
      if (x + width <= drawnTo) return;
      drawnTo = x + width;
      this.#box("--line", x, STEPS_TOP, Math.max(1, width - 1), RULER_HEIGHT - STEPS_TOP - 3);
      const left = Math.max(x, LABELS_WIDTH) + 4;
      const room = x + width - left - 3;
      const label = room > 170 && step.remark ? `Step ${step.index}, the ${step.remark}` : `Step ${step.index}`;
      this.#text(room > 64 ? label : String(step.index), "--ink", left, STEPS_TOP + 9, room);
    });
    this.#box("--paper", 0, 0, LABELS_WIDTH, RULER_HEIGHT);
    this.#text("Time", "--faint", 20, STEPS_TOP / 2);
    if (steps.length > 0) this.#text("Steps", "--faint", 20, STEPS_TOP + 9);
    this.#box("--line", 0, RULER_HEIGHT - 1, view.width, 1);
  }

  /** @param {Row[]} rows */
  #headings(rows) {
    const { view, context } = this;
    for (const { top, height, group, line } of rows) {
      if (line) continue;
      const y = top - view.scroll;
      this.#box("--raised", 0, y, view.width, height - 1);
      context.font = `600 ${FONT}`;
      this.#use("--ink");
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
      this.#box("--paper", 0, y - 4, LABELS_WIDTH, height + 8);
      if (line.depth > 0) continue;
      this.#text(line.track.label, "--ink", 20, y + (isMemory ? 13 : height / 2), LABELS_WIDTH - 24);
      if (isMemory) this.#text(`peak ${bytes(this.#peak(line.lane))}`, "--faint", 20, y + 30, LABELS_WIDTH - 24);
    }
  }

  /** @param {[number, number]} range */
  #range([from, to]) {
    const { view, context } = this;
    if (to < view.start) return;
    const [x, width] = this.#across(Math.max(from, view.start), to);
    context.globalAlpha = 0.14;
    this.#box("--accent", x, 0, width, view.height);
    context.globalAlpha = 1;
    for (const edge of [x, x + width]) this.#box("--accent", edge, 0, 1, view.height);
    this.#box("--accent", x, 0, Math.max(width, 58), STEPS_TOP - 2);
    this.#text(duration(to - from), "--paper", x + 4, STEPS_TOP / 2);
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
    this.lastFill = "";

    const rows = view.rows.filter((row) => row.top + row.height > view.scroll && row.top < view.scroll + view.height);
    const ticks = this.#ticks();
    this.#box("--paper", 0, 0, view.width + 1, view.height + 1);
    for (const { x } of ticks) this.#box("--raised", x, 0, 1, view.height);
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
    this.lastFill = "";
    this.#ruler(ticks);
    if (range) this.#range(range);
  }
}
