// The timeline's keys.
import { facts, html } from "brick/dom.js";

/** @typedef {import("brick/timeline.js").Timeline} Timeline */

const ZOOM = 1.3;
const PAN_PIXELS = 80;

export const HELP = [
  html("h2", {}, "Mouse and keys"),
  facts(["Wheel", "Zoom. Over the row names, scroll"], ["Drag", "Pan"],
    ["Shift+drag", "Sum up a stretch. So does a drag on the ruler"],
    ["Click", "Select an event, or fold a GPU or a thread"],
    ["W, S", "Zoom in and out"], ["A, D", "Pan"], ["Arrows", "Select a neighbouring event"],
    ["F", "Fit the selection. So does a double click"], ["0", "Fit everything"], ["[, ]", "The previous or next step"],
    ["/", "Search"], ["Enter", "The next match. With Shift, the previous"],
    ["L", "From a launch to its work, and back"], ["M", "Sum up the chosen step, or else what is in sight"],
    ["Esc", "Clear"]),
];

/** @param {Timeline} timeline @param {number} across @param {number} down */
function selectNeighbour(timeline, across, down) {
  const { run, view, scene: { selected } } = timeline;
  const lines = run.lines.filter((line) => view.rowOfLine.has(line));
  if (selected === null) {
    const line = lines.find(({ track }) => track.type === "stream") ?? lines[0];
    if (line) timeline.visit(line.lane.nearest(view.start + view.span / 2), false);
    return;
  }
  const line = run.line(selected);
  if (across !== 0) {
    const next = line.lane.ids[selected - line.first + across];
    if (next !== undefined) timeline.visit(next, false);
    return;
  }
  // The next row that has an event in sight.
  const others = down > 0 ? lines.slice(lines.indexOf(line) + 1) : lines.slice(0, lines.indexOf(line)).reverse();
  const middle = (Math.max(view.start, run.start[selected]) + Math.min(view.end, run.end(selected))) / 2;
  const next = others.map(({ lane }) => lane.nearest(middle))
    .find((id) => run.end(id) >= view.start && run.start[id] <= view.end);
  if (next !== undefined) timeline.visit(next, false);
}

/** @param {Timeline} timeline @param {number} direction */
function turnStep(timeline, direction) {
  const { view, step, run: { summary: { steps } } } = timeline;
  const current = step && step.end_ns > view.start && step.start_ns < view.end ? steps.indexOf(step)
    : steps.findLastIndex(({ start_ns }) => start_ns <= view.start + view.span / 2);
  const next = steps[Math.max(0, Math.min(steps.length - 1, current + direction))];
  if (next && next !== step) timeline.app.jump(() => timeline.showStep(next));
}

/** @param {Timeline} timeline */
function sumUp(timeline) {
  const { view, step } = timeline;
  const isAtStep = step && view.start <= step.start_ns && step.end_ns <= view.end &&
    view.span < 2 * (step.end_ns - step.start_ns);
  if (isAtStep) timeline.select(`step:${step.index}`);
  else timeline.selectRange(view.start, view.end);
}

/** @param {Timeline} timeline */
export function fitSelection(timeline) {
  const { run, scene: { selected, range } } = timeline;
  if (range) timeline.show(...range);
  else if (selected !== null) timeline.show(run.start[selected], run.end(selected), 0.1);
}

/** @param {Timeline} timeline */
function followLaunch(timeline) {
  const { run, scene: { selected, launched } } = timeline;
  const other = selected === null ? undefined : run.launch(selected) ?? launched.at(0);
  if (other !== undefined) timeline.app.jump(() => timeline.visit(other, false));
}

/** @type {Record<string, (timeline: Timeline, event: KeyboardEvent) => void>} */
const ANYWHERE = {
  "w": (timeline) => timeline.zoom(1 / ZOOM),
  "s": (timeline) => timeline.zoom(ZOOM),
  "a": (timeline) => timeline.pan(-PAN_PIXELS),
  "d": (timeline) => timeline.pan(PAN_PIXELS),
  "f": fitSelection,
  "0": (timeline) => timeline.show(timeline.view.first, timeline.view.last),
  "[": (timeline) => turnStep(timeline, -1),
  "]": (timeline) => turnStep(timeline, 1),
  "l": followLaunch,
  "m": sumUp,
  "?": (timeline) => timeline.app.open("keys"),
  "escape": (timeline) => {
    timeline.matchBar.highlight("");
    timeline.select("");
    timeline.canvas.focus({ preventScroll: true });
  },
};

/** Other controls have their own use for these. @type {typeof ANYWHERE} */
const ON_THE_CANVAS = {
  arrowleft: (timeline) => selectNeighbour(timeline, -1, 0),
  arrowright: (timeline) => selectNeighbour(timeline, 1, 0),
  arrowup: (timeline) => selectNeighbour(timeline, 0, -1),
  arrowdown: (timeline) => selectNeighbour(timeline, 0, 1),
  enter: (timeline, event) => timeline.matchBar.next(event.shiftKey),
};

/** @param {Timeline} timeline @param {KeyboardEvent} event */
export function press(timeline, event) {
  const key = event.key.toLowerCase();
  const act = ANYWHERE[key] ?? (event.target === timeline.canvas ? ON_THE_CANVAS[key] : undefined);
  if (!act) return;
  event.preventDefault();
  act(timeline, event);
}
