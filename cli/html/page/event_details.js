// What the side panel says of one event.
import { facts, html, link, note, section } from "brick/dom.js";
import { bytes, count, counted, duration, figure, instant, path, percent, prefixed, UNKNOWN } from "brick/format.js";
import { kernelSections, placeOf } from "brick/kernel_details.js";
import { isWork } from "brick/run.js";
import { tallyTable } from "brick/selection.js";

/** @typedef {import("brick/run.js").Run} Run */

const MOST_NOTES = 10;
const TENSOR_DIGITS = 6;
/** @type {Record<string, string>} */
const TYPES = {
  "call": "CUDA call",
  "sync": "explicit sync",
  "added sync": "sync that brick added",
  "replayed brick": "brick in a graph's replay",
  "idle": "idle gap",
  "text": "debug text",
  "graph": "graph, traced as a whole",
};

/** @param {Run} run @param {number} id */
export function titleOf(run, id) {
  const { type, name } = run.subject(id);
  if (type === "memory") return `${bytes(run.value[id])} of device memory`;
  return type === "idle" ? `Idle: ${name}` : name;
}

/** @param {Subject} subject */
export const typeOf = ({ type }) => TYPES[type] ?? type;

/** @param {Tensor} tensor */
function tensorOf(tensor) {
  /** @param {number | string | null} value */
  const number = (value) => figure(value, TENSOR_DIGITS);
  const type = `${tensor.dtype}[${tensor.shape.length > 0 ? tensor.shape.join(", ") : tensor.count}] on the ${
    tensor.on_device ? "device" : "host"}`;
  if (tensor.skipped !== null) return facts(["Tensor", type], ["Not read", tensor.skipped]);
  return html("div", {},
    facts(["Tensor", type], ["L2 norm", number(tensor.l2)], ["Mean", number(tensor.mean)],
      ["Range", `${number(tensor.min)} to ${number(tensor.max)}`],
      ["Not finite", `${count(tensor.nan_count)} NaN, ${count(tensor.inf_count)} infinite`]),
    tensor.head.length > 0 && html("pre", { class: "wrapped" },
      tensor.head.map(number).join(", "), tensor.head.length < tensor.count && ", …"));
}

/** @param {Run} run @param {Subject} subject */
function contentOf(run, { type, text, tensor }) {
  if (tensor !== null) return tensorOf(run.summary.tensors[tensor]);
  return type === "text" && html("pre", { class: "wrapped" }, text);
}

/** The text and tensors of a span, or of a marker until it comes again. @param {Run} run @param {number} id */
function notesOn(run, id) {
  const subject = run.subject(id);
  if (subject.type !== "marker" && subject.type !== "brick") return [];
  const { track, lane } = run.line(id);
  const again = subject.type === "marker" &&
    lane.ids.find((other) => other > id && run.subjectIds[other] === run.subjectIds[id]);
  const end = subject.type === "brick" ? run.end(id) + 1 : again ? run.start[again] : Infinity;
  /** @param {Subject} other */
  const belongs = ({ type, name, tensor, brick }) => {
    if (type !== "text" && tensor === null) return false;
    const owner = tensor === null ? name : run.summary.tensors[tensor].marker;
    return owner === subject.name || (owner === null && subject.type === "brick" && brick === subject.brick);
  };
  const ids = run.find(belongs, (other) =>
    run.start[other] >= run.start[id] && run.start[other] < end && run.line(other).track.group === track.group);
  return [
    ...[...ids.subarray(0, MOST_NOTES)].map((other) => run.subject(other)).map((one) =>
      section(one.type === "text" ? "Debug text" : `Tensor ${one.name}`, contentOf(run, one))),
    ids.length > MOST_NOTES && note(`${count(ids.length - MOST_NOTES)} more are in the row of markers.`),
  ];
}

/** @param {Run} run @param {number} id @returns {[string, Child][]} */
function valueFacts(run, id) {
  const { type, name } = run.subject(id);
  const [value, ns] = [run.value[id], run.length[id]];
  if (type === "transfer") {
    return [["Size", bytes(value)], ["Speed", ns > 0 ? prefixed(value / ns * 1e9, "B/s") : UNKNOWN]];
  }
  if (type === "idle") return [["Cause", `${name}, for ${percent(value, ns)} of the gap`]];
  if (type === "counter") return [["Added", count(value)]];
  if (type === "tensor" || type === "text") return [["Position", value >= 0 && count(value)]];
  return run.line(id).track.type === "calls" ? [["Failed", value !== 0 && `with error ${value}`]] : [];
}

/** @param {Summary["shapes"][0]} shape */
function shapeOf({ grid, block, shared_bytes, registers }) {
  return section("Launch shape", grid.length === 0 ? note("Unknown.") : facts(
    ["Grid", grid.join(" × ")], ["Block", block.join(" × ") || UNKNOWN], ["Shared memory", bytes(shared_bytes)],
    ["Registers", registers > 0 ? `${registers} a thread` : UNKNOWN]));
}

/** @param {App} app @param {number} id @param {Uint32Array} launched */
export function showEvent(app, id, launched) {
  const { run } = app;
  const subject = run.subject(id);
  const { track } = run.line(id);
  const launch = run.launch(id);
  const kernel = run.kernel(subject);
  const frames = run.frames(subject.stack ?? (launch === null ? null : run.subject(launch).stack));
  /** @param {number} other */
  const linkTo = (other) => link(run.subject(other).name, () => app.visit(other));
  app.details(
    html("h2", {}, titleOf(run, id)),
    facts(["Type", typeOf(subject)], ["Category", app.palette.tag(subject.category)],
      ["Start", instant(run.start[id])], ["Duration", track.type !== "markers" && duration(run.length[id])],
      ...valueFacts(run, id),
      ["Row", `${track.group} · ${track.label}`], ["Brick", path(run.path(subject.brick))],
      ["Operands", isWork(subject) && subject.text],
      [subject.type === "idle" ? "Ended by" : "Launched by", launch !== null && linkTo(launch)],
      ["After its launch", launch !== null && isWork(subject) && duration(run.start[id] - run.start[launch])],
      ["Launched", launched.length === 1 && linkTo(launched[0])]),
    contentOf(run, subject), ...notesOn(run, id),
    launched.length > 1 && section(`It launched ${counted(launched.length, "piece")} of work`,
      tallyTable(app, "Work", launched)),
    subject.shape !== null && shapeOf(run.summary.shapes[subject.shape]),
    ...kernel ? kernelSections(app, kernel.source.summary) : [],
    frames.length > 0 && section(subject.stack_is_borrowed ? "Stack of an earlier launch in this brick" : "Stack",
      ...frames.map(placeOf)));
}
