// The mouse on the timeline.
import { html } from "brick/dom.js";
import { titleOf, typeOf } from "brick/event_details.js";
import { duration, shorten } from "brick/format.js";
import { fitSelection } from "brick/timeline_keys.js";
import { LABELS_WIDTH, RULER_HEIGHT } from "brick/viewport.js";

/** @typedef {import("brick/timeline.js").Timeline} Timeline */

// In pixels.
const REACH = 3;
const LEAST_DRAG = 4;
const WHEEL_LINE = 30;
const WHEEL_TO_DOUBLE = 300;

/** @param {Timeline} timeline @param {MouseEvent} event */
function eventAt({ view, run }, { offsetX: x, offsetY: y }) {
  const lane = view.rowAt(y)?.line?.lane;
  if (!lane || x < LABELS_WIDTH) return null;
  const time = view.timeAt(x);
  const reach = REACH * view.nsPerPixel;
  const [from, to] = lane.within(time - reach, time + reach);
  if (from === to) return null;
  // Of a crowd, it is the one that is drawn.
  const nearest = lane.nearest(time);
  return run.length[nearest] >= view.nsPerPixel ? nearest : lane.heaviest(from, to);
}

/** @param {Timeline} timeline @param {MouseEvent} event */
function hover(timeline, event) {
  const { run, tooltip, scene } = timeline;
  const id = eventAt(timeline, event);
  const track = event.offsetX < LABELS_WIDTH ? timeline.view.rowAt(event.offsetY)?.line?.track : undefined;
  if (id !== scene.hovered) timeline.redraw();
  scene.hovered = id;
  tooltip.hidden = id === null && !track;
  if (track) tooltip.replaceChildren(html("b", {}, track.label), track.group);
  if (id !== null) {
    const subject = run.subject(id);
    tooltip.replaceChildren(html("b", {}, shorten(titleOf(run, id), 160)),
      [run.length[id] > 0 && duration(run.length[id]), typeOf(subject), subject.category].filter(Boolean).join(" · "));
  }
  tooltip.style.left = `${Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 8)}px`;
  tooltip.style.top = `${Math.min(event.clientY + 18, innerHeight - tooltip.offsetHeight - 8)}px`;
}

/** Returns whether it has selected anything. @param {Timeline} timeline @param {MouseEvent} event */
function click(timeline, event) {
  const { view, run, app } = timeline;
  const row = view.rowAt(event.offsetY);
  if (row && !row.line) {
    timeline.toggle(row.group);
    return false;
  }
  if (event.offsetY < RULER_HEIGHT) {
    const time = view.timeAt(event.offsetX);
    const step = run.summary.steps.findLast(({ start_ns, end_ns }) => start_ns <= time && time < end_ns);
    if (step) app.jump(() => timeline.showStep(step));
    return step !== undefined;
  }
  const id = eventAt(timeline, event);
  timeline.select(id === null ? "" : `event:${id}`);
  return true;
}

/** @param {Timeline} timeline */
export function followPointer(timeline) {
  const { canvas, view, scene, scroller } = timeline;
  /** @type {{x: number, y: number, time: number, scroll: number, selects: boolean, hasMoved: boolean} | null} */
  let drag = null;
  let [hasSelected, isSecondClick] = [false, false];
  /** @param {number} x */
  const timeInSight = (x) => Math.max(view.first,
    Math.min(view.last, Math.round(view.timeAt(Math.max(LABELS_WIDTH, Math.min(view.width, x))))));

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    const { offsetX: x, offsetY: y } = event;
    canvas.setPointerCapture(event.pointerId);
    const selects = event.shiftKey || y < RULER_HEIGHT;
    drag = { x, y, time: view.timeAt(x), scroll: view.scroll, selects, hasMoved: false };
  });
  canvas.addEventListener("pointermove", (event) => {
    const { offsetX: x, offsetY: y } = event;
    timeline.pointerX = x >= LABELS_WIDTH ? x : null;
    if (!drag) return hover(timeline, event);
    drag.hasMoved ||= Math.hypot(x - drag.x, y - drag.y) >= LEAST_DRAG;
    if (!drag.hasMoved) return;
    if (drag.selects) {
      scene.range = [timeInSight(Math.min(x, drag.x)), timeInSight(Math.max(x, drag.x))];
      timeline.redraw();
    } else {
      scroller.scrollTop = drag.scroll + drag.y - y;
      timeline.pan(view.xOf(drag.time) - x);
    }
  });
  canvas.addEventListener("pointerup", (event) => {
    if (drag?.hasMoved && drag.selects && scene.range) timeline.selectRange(...scene.range);
    else if (drag && !drag.hasMoved && !isSecondClick) hasSelected = click(timeline, event);
    drag = null;
  });
  // The first of two clicks may open the side panel, which moves the events and may cover the pointer.
  addEventListener("mousedown", (event) => {
    isSecondClick = hasSelected && event.detail > 1;
    hasSelected = isSecondClick;
    if (!isSecondClick) return;
    event.preventDefault();
    fitSelection(timeline);
  }, true);
  addEventListener("click", (event) => {
    if (isSecondClick && event.detail > 1) event.stopPropagation();
  }, true);
  canvas.addEventListener("pointercancel", () => drag = null);
  canvas.addEventListener("pointerleave", () => {
    timeline.pointerX = scene.hovered = null;
    timeline.tooltip.hidden = true;
    timeline.redraw();
  });
  canvas.addEventListener("wheel", (event) => {
    if (event.offsetX < LABELS_WIDTH) return;
    event.preventDefault();
    const [across, down] = [event.deltaX, event.deltaY].map((delta) => delta * (event.deltaMode ? WHEEL_LINE : 1));
    timeline.pointerX = event.offsetX;
    if (event.shiftKey || Math.abs(across) > Math.abs(down)) timeline.pan(across || down);
    else timeline.zoom(2 ** (down / WHEEL_TO_DOUBLE));
  }, { passive: false });
}
