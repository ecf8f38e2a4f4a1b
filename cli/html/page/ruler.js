// Draws the timeline's ruler: the time, the steps, and the stretch that is selected.
import { duration, instant } from "brick/format.js";
import { LABELS_WIDTH, RULER_HEIGHT } from "brick/viewport.js";

/** @typedef {import("brick/brush.js").Brush} Brush */

// In pixels.
const TICK_SPACING = 130;
const STEPS_TOP = 20;
const LABEL_GAP = 12;

/** The least of 1, 2, 5, 10, 20 and so on that is as large. @param {number} least */
export function roundStride(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, least)));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/** @param {import("brick/viewport.js").Viewport} view */
export function ticksOf(view) {
  const step = roundStride(TICK_SPACING * view.nsPerPixel);
  const first = Math.ceil(Math.max(0, view.start) / step);
  return Array.from({ length: Math.max(0, Math.ceil(view.end / step) - first) }, (_, i) => ({
    x: Math.round(view.xOf((first + i) * step)), label: instant((first + i) * step, step, view.end),
  }));
}

/** Where steps are too narrow for their numbers, only every so many have one.
 * @param {Brush} brush @param {Step[]} steps */
function drawSteps(brush, steps) {
  const { view, context } = brush;
  const shown = steps.filter((step) => step.end_ns >= view.start && step.start_ns <= view.end);
  let drawnTo = 0;
  for (const step of shown) {
    const [x, width] = brush.across(step.start_ns, step.end_ns);
    if (x + width <= drawnTo) continue;
    drawnTo = x + width;
    brush.box("--line", x, STEPS_TOP, Math.max(1, width - 1), RULER_HEIGHT - STEPS_TOP - 3);
  }
  const numberWidth = context.measureText(String(shown.at(-1)?.index)).width + LABEL_GAP;
  let labelledTo = 0;
  for (const { start_ns, end_ns, index, remark } of shown) {
    const left = Math.max(view.xOf(start_ns), LABELS_WIDTH) + 4;
    const room = view.xOf(end_ns) - left - 3;
    if (left < labelledTo || index % roundStride(numberWidth * view.nsPerPixel / (end_ns - start_ns)) > 0) continue;
    const label = room > 170 && remark ? `Step ${index} (${remark})` : room > 80 ? `Step ${index}` : String(index);
    if (room < numberWidth && start_ns < view.start) continue;
    brush.text(label, "--ink", left, STEPS_TOP + 9);
    labelledTo = left + context.measureText(label).width + LABEL_GAP / 2;
  }
}

/** @param {Brush} brush @param {{x: number, label: string}[]} ticks @param {Step[]} steps */
export function drawRuler(brush, ticks, steps) {
  const { width } = brush.view;
  brush.box("--paper", 0, 0, width, RULER_HEIGHT);
  for (const { x, label } of ticks) {
    brush.box("--line", x, 0, 1, RULER_HEIGHT);
    brush.text(label, "--faint", x + 4, STEPS_TOP / 2);
  }
  drawSteps(brush, steps);
  brush.box("--paper", 0, 0, LABELS_WIDTH, RULER_HEIGHT);
  brush.text("Time", "--faint", 20, STEPS_TOP / 2);
  if (steps.length > 0) brush.text("Steps", "--faint", 20, STEPS_TOP + 9);
  brush.box("--line", 0, RULER_HEIGHT - 1, width, 1);
}

/** @param {Brush} brush @param {[number, number]} range */
export function drawRange(brush, [from, to]) {
  const { view, context } = brush;
  if (to < view.start) return;
  const [x, width] = brush.across(Math.max(from, view.start), to);
  context.globalAlpha = 0.09;
  brush.box("--accent", x, 0, width, view.height);
  context.globalAlpha = 1;
  for (const edge of [x, x + width]) brush.box("--accent", edge, 0, 1, view.height);
  brush.box("--accent", x, 0, Math.max(width, 58), STEPS_TOP - 2);
  brush.text(duration(to - from), "--paper", x + 4, STEPS_TOP / 2);
}
