// Puts boxes and text on the timeline's canvas, in the colours of the page's theme.
import { LABELS_WIDTH } from "brick/viewport.js";

/** @typedef {import("brick/palette.js").Look} Look */

export class Brush {
  /** @param {CanvasRenderingContext2D} context @param {import("brick/viewport.js").Viewport} view */
  constructor(context, view) {
    this.context = context;
    this.view = view;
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
  colour(name) {
    let colour = this.colours.get(name);
    if (colour === undefined) {
      colour = getComputedStyle(document.body).getPropertyValue(name).trim() || name;
      this.colours.set(name, colour);
    }
    return colour;
  }

  /** @param {string} name */
  use(name) {
    if (name !== this.lastFill) this.context.fillStyle = this.colour(this.lastFill = name);
  }

  /** @param {Look} look */
  useTexture(look) {
    let pattern = this.patterns.get(look);
    if (!pattern) {
      const tile = /** @type {CanvasRenderingContext2D} */ (
        Object.assign(document.createElement("canvas"), { width: 6, height: 6 }).getContext("2d"));
      tile.fillStyle = this.colour(look.fill);
      tile.fillRect(0, 0, 6, 6);
      tile.fillStyle = this.colour(look.ink);
      tile.globalAlpha = look.texture === "dots" ? 0.35 : 0.2;
      if (look.texture === "dots") tile.fillRect(2, 2, 2, 2);
      else for (let i = 0; i < 6; ++i) tile.fillRect(i, 5 - i, 1, 1);
      this.patterns.set(look, pattern = this.context.createPattern(tile.canvas, "repeat") ?? look.fill);
    }
    this.context.fillStyle = pattern;
    this.lastFill = "";
  }

  /** @param {string} colour @param {number} x @param {number} y @param {number} width @param {number} height */
  box(colour, x, y, width, height) {
    this.use(colour);
    this.context.fillRect(x, y, width, height);
  }

  /** Cut to fit. @param {string} text @param {string} colour @param {number} x @param {number} y */
  text(text, colour, x, y, room = Infinity) {
    if (room <= 0) return;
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
    this.use(opacity < 1 ? "--dim-ink" : colour);
    context.globalAlpha = 1;
    context.fillText(text, x, y);
    context.globalAlpha = opacity;
  }

  /** Whole pixels, near the canvas. @param {number} start @param {number} end */
  across(start, end) {
    const left = Math.max(LABELS_WIDTH - 4, Math.round(this.view.xOf(start)));
    return [left, Math.max(1, Math.min(this.view.width + 4, Math.round(this.view.xOf(end))) - left)];
  }
}
