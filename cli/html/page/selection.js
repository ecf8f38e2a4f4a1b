// Sums up a stretch of the timeline.
import { facts, html, note, section } from "brick/dom.js";
import { duration, instant, percent } from "brick/format.js";
import { isWork } from "brick/run.js";
import { table } from "brick/table.js";

/**
 * Events by name. Only their time from `from` to `to` counts.
 * @param {App} app @param {string} title @param {Uint32Array} ids
 */
export function tallyTable({ run, reveal }, title, ids, from = -Infinity, to = Infinity) {
  /** @type {Map<string, {name: string, count: number, ns: number}>} */
  const rows = new Map();
  for (const id of ids) {
    const { name } = run.subject(id);
    let row = rows.get(name);
    if (!row) rows.set(name, row = { name, count: 0, ns: 0 });
    row.count += 1;
    row.ns += Math.min(to, run.end(id)) - Math.max(from, run.start[id]);
  }
  return table([...rows.values()], [
    { title, text: (row) => row.name },
    { title: "Time", number: (row) => row.ns, format: duration },
    { title: "Count", number: (row) => row.count },
  ], { page: 8, open: ({ name }) => reveal(name, ids.filter((id) => run.subject(id).name === name)) });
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

/** @param {App} app @param {number} from @param {number} to */
export function showSelection(app, from, to) {
  const { run } = app;
  const streams = run.lines.filter(({ track }) => track.type === "stream");
  /** @type {[string, Child][]} */
  const busy = [...new Set(streams.map(({ track }) => track.group))].map((gpu) => {
    const ns = busyNs(streams.filter(({ track }) => track.group === gpu).map(({ lane }) => lane), from, to);
    return [`${gpu.split(" · ")[0]} busy`, `${duration(ns)} (${percent(ns, to - from)})`];
  });
  /** @param {string} title @param {string} column @param {(subject: Subject) => boolean} has */
  const part = (title, column, has) => {
    const ids = run.find(has, (id) => run.start[id] < to && run.end(id) > from);
    return ids.length > 0 && section(title, tallyTable(app, column, ids, from, to));
  };
  const { is_whole, windows } = run.summary;
  const isCovered = is_whole || windows.some((window) => window.start_ns <= from && to <= window.end_ns);
  app.details(
    html("h2", {}, `Selection of ${duration(to - from)}`),
    !isCovered && note("The page lacks the events of a part of this time, so these figures may be too low."),
    facts(["From", instant(from)], ["To", instant(to)], ...busy),
    part("GPU work", "Work", isWork),
    part("Idle gaps", "Main cause", ({ type }) => type === "idle"),
    part("CUDA calls", "Call", ({ type }) => type === "call" || type.endsWith("sync")),
    part("Bricks", "Brick", ({ type }) => type.endsWith("brick")));
}
