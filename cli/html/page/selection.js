// What the side panel says of a stretch of the timeline, or of one step.
import { splitKey } from "brick/address.js";
import { facts, html, note, section } from "brick/dom.js";
import { duration, instant, percent } from "brick/format.js";
import { reveals } from "brick/links.js";
import { table } from "brick/table.js";
import { rangeOf, talliesOf } from "brick/tallies.js";

/** @typedef {import("brick/run.js").Run} Run */

const MOST_GPUS = 16;

/** @param {App} app @param {string} scope @param {import("brick/tallies.js").Part} part
 * @param {string} title @param {string} column */
export function tallySection(app, scope, part, title, column) {
  const rows = talliesOf(app.run, scope, part);
  return rows.length > 0 && section(title, table(rows, [
    { title: column, text: (row) => row.label },
    { title: "Time", number: (row) => row.ns, format: duration, isFigure: true },
    ...part === "idle" ? [] : [{ title: "Count", number: (/** @type {typeof rows[0]} */ row) => row.ids.length }],
  ], { page: 8, link: ({ key }) => reveals(app, key) }));
}

/** How long any of a GPU's streams works. @param {import("brick/lane.js").Lane[]} lanes
 * @param {number} from @param {number} to */
function busyNs(lanes, from, to) {
  const parts = lanes.map((lane) => ({ lane, places: lane.within(from, to) }));
  const [starts, ends] = /** @type {const} */ (["start", "end"]).map((column) =>
    Float64Array.from(parts.flatMap(({ lane, places }) => [...lane[column].subarray(...places)])).sort());
  let ns = 0;
  for (let i = 0, until = from; i < starts.length; until = Math.max(until, ends[i++])) {
    ns += Math.max(0, Math.min(to, ends[i]) - Math.max(until, starts[i]));
  }
  return ns;
}

/** @param {Run} run @param {(process: number) => Stretch} stretchOf @returns {[string, Child][]} */
function busyFacts(run, stretchOf) {
  const streams = run.lines.filter(({ track }) => track.type === "stream");
  const gpus = [...new Set(streams.map(({ track }) => track.group))];
  const shares = gpus.map((gpu) => {
    const lines = streams.filter(({ track }) => track.group === gpu);
    const { start_ns, end_ns } = stretchOf(lines[0].track.process ?? 0);
    const name = gpu.replace(/(GPU \d+).*/s, "$1");
    return { name, ns: busyNs(lines.map(({ lane }) => lane), start_ns, end_ns), whole: end_ns - start_ns };
  });
  /** @param {typeof shares[0]} share */
  const text = ({ ns, whole }) => `${duration(ns)} (${percent(ns, whole)})`;
  if (shares.length <= MOST_GPUS) return shares.map((share) => [`${share.name} busy`, text(share)]);
  const [least, most] = [shares.sort((a, b) => a.ns - b.ns)[0], shares[shares.length - 1]];
  return [["Least busy", `${least.name}: ${text(least)}`], ["Most busy", `${most.name}: ${text(most)}`]];
}

/** @param {App} app @param {string} scope @param {number} from @param {number} to */
function tallies(app, scope, from, to) {
  const { is_whole, windows } = app.run.summary;
  const isCovered = is_whole || windows.some((window) => window.start_ns <= from && to <= window.end_ns);
  return [
    !isCovered && note("The page lacks the events of a part of this time, so these figures may be too low."),
    tallySection(app, scope, "work", "GPU work", "Work"), tallySection(app, scope, "idle", "Why idle", "Cause"),
    tallySection(app, scope, "calls", "CUDA calls", "Call"), tallySection(app, scope, "bricks", "Bricks", "Brick"),
  ];
}

/** @param {App} app @param {string} key */
export function rangePanel(app, key) {
  const range = rangeOf(app.run, key);
  if (!range) return null;
  const [start_ns, end_ns] = range;
  return [
    html("h2", {}, `Selection of ${duration(end_ns - start_ns)}`),
    facts(["From", instant(start_ns)], ["To", instant(end_ns)],
      ...app.run.report.duty ? [] : busyFacts(app.run, () => ({ start_ns, end_ns }))),
    app.run.report.duty && note("With `--duty`, only a part of the time was traced. The tables count only that part."),
    ...tallies(app, key, start_ns, end_ns),
  ];
}

/** @param {App} app @param {string} key */
export function stepPanel(app, key) {
  const step = app.run.stepOf(key);
  const [, index] = splitKey(key);
  if (!step) {
    return /^\d+$/.test(index) ? [html("h2", {}, `Step ${index}`),
      note(`This page lacks its events. For a page that has them, add \`--steps ${index}:${index}\`.`)] : null;
  }
  const { start_ns, end_ns, parts } = step;
  const own = parts.find((part) => part.start_ns === start_ns) ?? parts[0];
  return [
    html("h2", {}, `Step ${step.index}: ${duration(end_ns - start_ns)}`),
    facts(["Remark", step.remark || (step.is_warm_up && "warm-up")], ["From", instant(start_ns)],
      ["To", instant(end_ns)], ["On the host", duration(own.host_end_ns - own.host_start_ns)],
      ...busyFacts(app.run, (process) => parts[process])),
    own.host_start_ns < start_ns &&
      note(`The host began it ${duration(start_ns - own.host_start_ns)} earlier, while the GPU was still busy.`),
    note("The tables count only the work that this step launched, whenever that ran."),
    parts.length > 1 && note("The tables add up all processes."),
    ...tallies(app, key, start_ns, end_ns),
  ];
}
