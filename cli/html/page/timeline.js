// The timeline view: its toolbar, and what is selected in it.
import { filterBox, html } from "brick/dom.js";
import { showEvent } from "brick/event_details.js";
import { count, counted, duration, instant } from "brick/format.js";
import { Matches, search } from "brick/matches.js";
import { Painter } from "brick/painter.js";
import { LOOKS, swatch } from "brick/palette.js";
import { isWork } from "brick/run.js";
import { showSelection } from "brick/selection.js";
import { scopeNote } from "brick/summary.js";
import { HELP, press } from "brick/timeline_keys.js";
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
    /** @type {import("brick/painter.js").Scene} */
    this.scene = { selected: null, hovered: null, launched: new Uint32Array(), range: null, matches: null };
    this.matchLabel = "";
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
    this.searchBox = filterBox("Search events", (query) => this.highlight("", query ? search(this.run, query) : null));
    this.searchBox.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.nextMatch(event.shiftKey);
      if (event.key === "Escape") this.canvas.focus();
    });
    this.matchStatus = html("output", { "aria-label": "Matches" });
    this.matchBar = html("span", { class: "matches", hidden: true },
      html("button", { "aria-label": "Previous match", onclick: () => this.nextMatch(true) }, "‹"),
      html("button", { "aria-label": "Next match", onclick: () => this.nextMatch(false) }, "›"),
      html("button", { "aria-label": "Clear the matches", onclick: () => this.clearMatches() }, "×"), this.matchStatus);
    this.shown = html("output", { class: "faint shown", "aria-label": "Time shown", "aria-live": "off" });
    this.spoken = html("p", { class: "unseen", role: "status" });
    this.picker = this.#stepPicker();
    this.element = html("div", { class: "timeline" },
      html("div", { class: "toolbar" }, this.searchBox, this.matchBar, this.picker,
        html("button", { "aria-label": "Zoom in", onclick: () => this.zoom(0.5) }, "+"),
        html("button", { "aria-label": "Zoom out", onclick: () => this.zoom(2) }, "−"),
        html("button", { onclick: () => this.show(this.view.first, this.view.last) }, "Fit"),
        html("button", { onclick: () => app.details(...HELP) }, "Keys")),
      scopeNote(this.run.summary), this.scroller, html("footer", {}, this.#legend(), this.shown),
      this.tooltip, this.spoken);

    followPointer(this);
    new ResizeObserver(() => this.#paint()).observe(this.scroller);
    const [window] = this.run.summary.windows;
    this.view.fit(window?.start_ns ?? 0, window?.end_ns ?? 0);
  }

  #stepPicker() {
    const { steps } = this.run.summary;
    const stride = Math.ceil(steps.length / MOST_PICKABLE_STEPS);
    const picker = html("select", {
      "aria-label": "Step", hidden: steps.length === 0, onchange: () => this.showStep(Number(picker.value)),
    }, html("option", { value: "", hidden: true }, "Go to a step"), ...steps.map((step, i) => {
      const remark = step.remark || (step.is_warm_up ? "warm-up" : "");
      return (i % stride === 0 || step.remark) && html("option", { value: i },
        `Step ${step.index} · ${duration(step.length_ns)}${remark && ` · ${remark}`}`);
    }));
    return picker;
  }

  #legend() {
    const { run, palette } = this.app;
    const types = new Set(run.summary.subjects.map(({ type }) => type));
    /** @param {string} name @param {import("brick/palette.js").Look} look @param {(one: Subject) => boolean} has */
    const entry = (name, look, has) => html("button", {
      class: "tag", title: "Highlight these",
      onclick: () => this.matchLabel === name ? this.clearMatches() : this.highlight(name, run.find(has)),
    }, swatch(look), name);
    return html("div", { class: "legend", role: "group", "aria-label": "Legend" },
      ...run.report.categories.map(({ name }) =>
        entry(name, palette.category(name), (one) => isWork(one) && one.category === name)),
      ...["idle", "sync", "implicit sync", "marker"].filter((type) => types.has(type)).map((type) =>
        entry(type, LOOKS[type], (one) => one.type === type)));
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
    const { span, start } = this.view;
    this.shown.textContent = `${duration(span)} from ${instant(Math.max(0, start), span / 100)}`;
    if (!this.isDirty) requestAnimationFrame(() => this.#paint());
    this.isDirty = true;
  }

  restyle() {
    this.painter.restyle();
    this.redraw();
  }

  // It has come into sight.
  enter() {
    this.canvas.focus({ preventScroll: true });
    if (this.scene.selected !== null) this.select(this.scene.selected);
    this.redraw();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    press(this, event);
  }

  /** After a move, the step and the event under the pointer are others. */
  moved() {
    this.picker.value = "";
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

  /** @param {number} position In the page's steps. */
  showStep(position) {
    const step = this.run.summary.steps[position];
    if (!step) return;
    this.show(step.start_ns, step.end_ns);
    this.picker.value = String(position);
  }

  /** @param {string} group */
  toggle(group) {
    if (!this.view.folded.delete(group)) this.view.folded.add(group);
    this.view.layOut();
    this.redraw();
  }

  /** @param {number | null} id */
  select(id) {
    const launched = id === null ? new Uint32Array() : this.run.launched(id);
    Object.assign(this.scene, { selected: id, launched, range: null });
    if (id === null) this.app.details();
    else showEvent(this.app, id, launched);
    this.spoken.textContent = id === null ? "" : `${this.run.subject(id).name}, ${duration(this.run.length[id])}`;
    this.#countMatches();
    this.redraw();
  }

  /** @param {number} from @param {number} to */
  selectRange(from, to) {
    this.select(null);
    this.scene.range = [from, to];
    showSelection(this.app, from, to);
  }

  /** Selects an event, and brings it into sight. @param {number} id */
  visit(id, mayZoom = true) {
    const { view, run, scroller } = this;
    const line = run.line(id);
    if (view.folded.has(line.track.group)) this.toggle(line.track.group);
    this.select(id);
    this.#measure();
    const [start, end, length] = [run.start[id], run.end(id), run.length[id]];
    if (mayZoom && length > 0 && (length < VISIBLE_PIXELS * view.nsPerPixel || length > view.span)) {
      this.show(start, end, SURROUNDINGS);
    } else if (length < view.span ? start < view.start || end > view.end : end < view.start || start > view.end) {
      this.show((start + end - view.span) / 2, (start + end + view.span) / 2, 0);
    }
    const { top = 0, height = 0 } = view.rowOfLine.get(line) ?? {};
    scroller.scrollTop = Math.min(top - RULER_HEIGHT - height, Math.max(view.scroll, top + 2 * height - view.height));
  }

  /** @param {string} label Empty for a search. @param {Uint32Array | null} ids */
  highlight(label, ids) {
    if (label) this.searchBox.value = "";
    this.matchLabel = label;
    this.scene.matches = ids && new Matches(this.run, ids);
    this.#countMatches();
    this.redraw();
  }

  clearMatches() {
    this.searchBox.value = "";
    this.highlight("", null);
  }

  /** @param {string} label @param {Uint32Array} ids */
  reveal(label, ids) {
    this.highlight(label || "no name", ids);
    if (this.scene.matches && ids.length > 0) this.visit(this.scene.matches.longest());
    this.canvas.focus({ preventScroll: true });
  }

  /** @param {boolean} back */
  nextMatch(back) {
    const { matches, selected } = this.scene;
    if (matches?.ids.length) this.visit(matches.next(matches.rank(selected) > 0 ? selected : null, back));
  }

  #countMatches() {
    const { matches, selected } = this.scene;
    this.matchBar.hidden = !matches;
    if (!matches) return;
    const rank = matches.rank(selected);
    const label = this.matchLabel;
    this.matchStatus.replaceChildren(html("span", { title: label }, label), `${label && ": "}${
      rank > 0 ? `${count(rank)} of ` : ""}${counted(matches.ids.length, "match", "matches")}`);
  }
}
