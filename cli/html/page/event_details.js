// What the side panel says of one event.
import { facts, html, note, section } from "brick/dom.js";
import { bytes, count, counted, duration, figure, instant, path, prefixed, UNKNOWN } from "brick/format.js";
import { gapSections, linkTo } from "brick/gaps.js";
import { kernelSections, placeOf } from "brick/kernel_details.js";
import { isWork, labelOf, LACKS_RANKS } from "brick/run.js";
import { tallySection } from "brick/selection.js";
import { lineOf } from "brick/sites.js";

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
  "wait": "part of an idle gap",
  "path": "part of the critical path",
  "text": "debug text",
  "graph": "graph, traced as a whole",
};

/** @param {Run} run @param {number} id */
export function titleOf(run, id) {
  const subject = run.subject(id);
  const { type } = subject;
  if (type === "memory") return `${bytes(run.value[id])} of device memory`;
  return (type === "idle" || type === "wait" ? "Idle: " : "") + labelOf(subject);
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
  const { type, name, kind, process } = run.subject(id);
  const [value, ns] = [run.value[id], run.length[id]];
  if (type === "transfer") {
    return [["Size", bytes(value)], ["Speed", ns > 0 ? prefixed(value / ns * 1e9, "B/s") : UNKNOWN]];
  }
  if (kind === "communication") {
    const lacksRanks = run.marks[id] >= LACKS_RANKS;
    const waiting = value < 0 ? "unknown, as the page has no other rank's part in it"
      : lacksRanks ? `at least ${duration(value)}, as the page lacks some of its ranks`
        : `${duration(value)}, for the last rank to arrive`;
    return [["Kernel", name], ["Waiting", waiting],
      ["Transfer", value >= 0 && (lacksRanks ? "at most " : "") + duration(ns - value)]];
  }
  if (type === "path") return [["Process", run.ranks.length > 1 && run.summary.processes[process ?? 0]]];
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

/** @param {App} app @param {string} key @returns {Child[] | null} */
export function eventPanel(app, key) {
  const { run } = app;
  const id = run.eventOf(key);
  if (id === null) return null;
  const subject = run.subject(id);
  const { track } = run.line(id);
  const isIdle = subject.type === "idle" || subject.type === "wait";
  const launch = isIdle ? null : run.launch(id);
  const launched = run.launched(id);
  const kernel = run.kernel(subject);
  const stacked = subject.stack === null && launch !== null ? run.subject(launch) : subject;
  const frames = run.frames(stacked.stack);
  return [
    html("h2", {}, titleOf(run, id)),
    facts(["Type", typeOf(subject)], ["Category", app.palette.tag(subject.category)],
      ["Start", instant(run.start[id])], ["Duration", track.type !== "markers" && duration(run.length[id])],
      ...valueFacts(run, id),
      ["Row", `${track.group} · ${track.label}`], ["Brick", !isIdle && path(run.path(subject.brick))],
      ["Line", !isIdle && lineOf(run, stacked)], ["Operands", isWork(subject) && subject.text],
      ["Launched by", launch !== null && linkTo(app, launch)],
      ["After its launch", launch !== null && duration(run.start[id] - run.start[launch])],
      ["Launched", launched.length === 1 && linkTo(app, launched[0])]),
    ...isIdle ? gapSections(app, id) : [],
    contentOf(run, subject), ...notesOn(run, id),
    launched.length > 1 &&
      tallySection(app, key, "work", `It launched ${counted(launched.length, "piece")} of work`, "Work"),
    subject.shape !== null && shapeOf(run.summary.shapes[subject.shape]),
    ...kernel ? kernelSections(app, kernel.source.summary) : [],
    frames.length > 0 && section(stacked.stack_is_borrowed ? "Stack of an earlier launch in this brick"
      : stacked.is_next_launch ? "Stack of the next launch" : "Stack", ...frames.map(placeOf)),
  ];
}
