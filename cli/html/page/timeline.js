// The timeline view: its toolbar, and what is selected in it.
import { html } from "brick/dom.js";
import { duration, instant } from "brick/format.js";
import { MatchBar } from "brick/match_bar.js";
import { Painter } from "brick/painter.js";
import { LOOKS, swatch } from "brick/palette.js";
import { labelOf } from "brick/run.js";
import { scopeNote } from "brick/summary.js";
import { rangeOf } from "brick/tallies.js";
import { press } from "brick/timeline_keys.js";
import { followPointer } from "brick/timeline_pointer.js";
import { RULER_HEIGHT, Viewport } from "brick/viewport.js";

// An event that is gone to gets this many of its lengths on each side.
const SURROUNDINGS = 3;
// It is wide enough to see at this many pixels.
const VISIBLE_PIXELS = 24;
const MOST_PICKABLE_STEPS = 2000;

export class Timeline {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.run = app.run;
    this.view = new Viewport(app.run);
    this.groups = [...new Set(app.run.lines.map(({ track }) => track.group))];
    /** @type {import("brick/painter.js").Scene} */
    this.scene = { selected: null, hovered: null, launched: new Uint32Array(), range: null, matches: null };
    /** @type {Step | undefined} */
    this.step = undefined;
    this.isDirty = false;
    /** Where the pointer is on the canvas. @type {number | null} */
    this.pointerX = null;

    this.canvas = html("canvas", {
      tabindex: 0, role: "application", "aria-label": "Timeline. The arrow keys select events, and W, A, S and D move.",
    });
    this.painter = new Painter(this.canvas, app, this.view);
    this.content = html("div", {}, this.canvas);
    this.scroller = html("div", { class: "scroller", onscroll: () => this.redraw() }, this.content);
    this.tooltip = html("div", { class: "tooltip", role: "tooltip", hidden: true });
    this.matchBar = new MatchBar(this);
    this.shown = html("output", { class: "faint shown", "aria-label": "Time shown", "aria-live": "off" });
    this.spoken = html("p", { class: "unseen", role: "status" });
    this.picker = this.#stepPicker();
    this.element = html("div", { class: "timeline" },
      html("div", { class: "toolbar" }, this.matchBar.box, this.matchBar.element, this.picker,
        html("button", { "aria-label": "Zoom in", onclick: () => this.zoom(0.5) }, "+"),
        html("button", { "aria-label": "Zoom out", onclick: () => this.zoom(2) }, "−"),
        html("button", { onclick: () => this.show(this.view.first, this.view.last) }, "Fit"),
        html("button", app.opens("keys"), "Keys")),
      scopeNote(this.run.summary), this.scroller, html("footer", {}, this.#legend(), this.shown),
      this.tooltip, this.spoken);

    followPointer(this);
    new ResizeObserver(() => this.#paint()).observe(this.scroller);
  }

  #stepPicker() {
    const { steps } = this.run.summary;
    const stride = Math.ceil(steps.length / MOST_PICKABLE_STEPS);
    const picker = html("select", {
      "aria-label": "Step", hidden: steps.length === 0,
      onchange: () => this.app.jump(() => this.showStep(this.run.stepOf(`step:${picker.value}`))),
    }, html("option", { value: "", hidden: true }, "Go to a step"), ...steps.map((step, i) => {
      const remark = step.remark || (step.is_warm_up ? "warm-up" : "");
      return (i % stride === 0 || step.remark) && html("option", { value: step.index },
        `Step ${step.index} · ${duration(step.end_ns - step.start_ns)}${remark && ` · ${remark}`}`);
    }));
    return picker;
  }

  #legend() {
    const { run, palette, address } = this.app;
    const types = new Set(run.summary.subjects.map(({ type }) => type));
    /** @param {string} name @param {import("brick/palette.js").Look} look @param {string} key */
    const entry = (name, look, key) => html("button", {
      class: "tag", title: "Highlight these",
      onclick: () => this.matchBar.highlight(address.get("match") === key ? "" : key),
    }, swatch(look), name);
    return html("div", { class: "legend", role: "group", "aria-label": "Legend" },
      ...run.report.categories.map(({ name }) => entry(name, palette.category(name), `category:${name}`)),
      ...["idle", "sync", "implicit sync", "marker"].filter((type) => types.has(type)).map((type) =>
        entry(type, LOOKS[type], `type:${type}`)));
  }

  #measure() {
    const { view, scroller } = this;
    this.content.style.height = `${Math.max(view.fullHeight, scroller.clientHeight)}px`;
    Object.assign(view, { width: scroller.clientWidth, height: scroller.clientHeight, scroll: scroller.scrollTop });
  }

  #paint() {
    const { view } = this;
    this.isDirty = false;
    if (this.element.hidden) return;
    this.#measure();
    this.canvas.style.cssText = `width: ${view.width}px; height: ${view.height}px`;
    this.painter.paint(this.scene);
  }

  redraw() {
    // As in the address.
    const start = Math.round(this.view.start);
    const span = Math.round(this.view.end) - start;
    this.shown.textContent = `${duration(span)} from ${instant(Math.max(0, start), span / 100)}`;
    if (!this.isDirty) requestAnimationFrame(() => this.#paint());
    this.isDirty = true;
  }

  restyle() {
    this.painter.brush.restyle();
    this.redraw();
  }

  /** It has come into sight. @param {boolean} restores Whether to take its state from the address. */
  enter(restores) {
    const { address } = this.app;
    this.canvas.focus({ preventScroll: true });
    if (restores) {
      const [from, to] = ["from", "to"].map((name) => parseFloat(address.get(name)));
      const [window] = this.run.summary.windows;
      if (Number.isFinite(to - from)) this.view.set(from, to - from);
      else this.view.fit(window?.start_ns ?? 0, window?.end_ns ?? 0);
      const folded = address.get("folded").split(".");
      this.view.folded = new Set(this.groups.filter((_, i) => folded.includes(String(i))));
      this.view.layOut();
      this.matchBar.restore();
      this.#mark(address.get("select"));
      if (this.scene.selected !== null) this.#scrollTo(this.scene.selected);
    }
    this.redraw();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    press(this, event);
  }

  /** After a move, the event under the pointer is another. */
  moved() {
    this.app.address.set({ from: Math.round(this.view.start), to: Math.round(this.view.end) });
    this.scene.hovered = null;
    this.tooltip.hidden = true;
    this.redraw();
  }

  /** @param {number} from @param {number} to @param {number} [margin] */
  show(from, to, margin) {
    this.view.fit(from, to, margin);
    this.moved();
  }

  /** Around the pointer, or else the selected event, or else the middle. @param {number} factor */
  zoom(factor) {
    const { view, run, scene: { selected } } = this;
    const middle = selected === null ? NaN : run.start[selected] + run.length[selected] / 2;
    view.zoom(factor, this.pointerX !== null ? view.timeAt(this.pointerX)
      : middle > view.start && middle < view.end ? middle : view.start + view.span / 2);
    this.moved();
  }

  /** @param {number} pixels */
  pan(pixels) {
    this.view.pan(pixels);
    this.moved();
  }

  /** @param {Step | undefined} step */
  showStep(step) {
    if (!step) return;
    this.select(`step:${step.index}`);
    this.show(step.start_ns, step.end_ns);
  }

  /** @param {string} group */
  toggle(group) {
    if (!this.view.folded.delete(group)) this.view.folded.add(group);
    const positions = this.groups.flatMap((one, i) => this.view.folded.has(one) ? [i] : []);
    this.app.address.set({ folded: positions.join(".") });
    this.view.layOut();
    this.redraw();
  }

  /** @param {string} key */
  #mark(key) {
    const { run } = this;
    const id = run.eventOf(key);
    const step = this.step = run.stepOf(key);
    Object.assign(this.scene, {
      selected: id, launched: id === null ? new Uint32Array() : run.launched(id),
      range: step ? [step.start_ns, step.end_ns] : rangeOf(run, key),
    });
    this.picker.value = step ? String(step.index) : "";
    this.spoken.textContent = id === null ? "" : `${labelOf(run.subject(id))}, ${duration(run.length[id])}`;
    this.matchBar.update();
    this.redraw();
  }

  /** @param {string} key That of an event, a range or a step, or "" for nothing. */
  select(key) {
    this.app.address.set({ select: key });
    this.#mark(key);
    this.app.open(key);
  }

  /** @param {number} from @param {number} to */
  selectRange(from, to) {
    this.select(`range:${Math.round(from)}:${Math.round(to)}`);
  }

  /** @param {number} id */
  #scrollTo(id) {
    const { view, scroller } = this;
    this.#measure();
    const { top = 0, height = 0 } = view.rowOfLine.get(this.run.line(id)) ?? {};
    scroller.scrollTop = Math.min(top - RULER_HEIGHT - height, Math.max(view.scroll, top + 2 * height - view.height));
  }

  /** Selects an event, and brings it into sight. @param {number} id */
  visit(id, mayZoom = true) {
    const { view, run } = this;
    const { group } = run.line(id).track;
    if (view.folded.has(group)) this.toggle(group);
    this.select(`event:${id}`);
    this.#scrollTo(id);
    const [start, end, length] = [run.start[id], run.end(id), run.length[id]];
    if (mayZoom && length > 0 && (length < VISIBLE_PIXELS * view.nsPerPixel || length > view.span)) {
      this.show(start, end, SURROUNDINGS);
    } else if (length < view.span ? start < view.start || end > view.end : end < view.start || start > view.end) {
      this.show((start + end - view.span) / 2, (start + end + view.span) / 2, 0);
    }
  }

  /** Highlights the events of a link, and goes to the longest. @param {string} key */
  reveal(key) {
    this.matchBar.highlight(key);
    if (this.scene.matches?.ids.length) this.visit(this.scene.matches.longest());
    else this.select("");
  }
}
