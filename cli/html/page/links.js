// Links to events. A link is a key that can stand in the page's address, such as "finding:0". It
// stands for a figure that the analysis has counted, and for those of its events that the page has.
import { rowAt, splitKey } from "brick/address.js";
import { brickRowOf } from "brick/brick_rows.js";
import { html, note } from "brick/dom.js";
import { frameOf } from "brick/flame_tree.js";
import { counted, duration } from "brick/format.js";
import { isWork, JUDGED, markOf } from "brick/run.js";
import { tallyOf } from "brick/tallies.js";

/** @typedef {import("brick/run.js").Run} Run */
/**
 * @typedef {object} Link
 * @property {string} label
 * @property {Uint32Array} ids In ascending order.
 * @property {number} [ns] Of all its events, in the page or not. Without it, the page has all.
 * @property {number} [count] The same. Waits have none, as their number says nothing.
 * @property {(id: number) => number} [nsOf] How much of an event counts, if not all.
 */

/** @template Row @param {Row[]} rows @param {(row: Row) => number} value */
export const total = (rows, value) => rows.reduce((sum, row) => sum + value(row), 0);

/** @param {Run} run @param {string} label @param {(sum: Sum, position: number) => boolean} has @returns {Link} */
function ofSums(run, label, has) {
  const chosen = run.summary.sums.map(has);
  const sums = run.summary.sums.filter((_, i) => chosen[i]);
  return {
    label, ids: run.find(({ sum }) => sum !== null && chosen[sum]),
    ns: total(sums, (sum) => sum.gpu_ns), count: total(sums, (sum) => sum.count),
  };
}

/** @param {Run} run @param {string} label @param {SubjectTime[]} times @returns {Link} */
function ofSubjects(run, label, times) {
  const chosen = new Set(times.map(({ subject }) => run.summary.subjects[subject]));
  return {
    label, ns: total(times, ({ ns }) => ns),
    ids: run.find((one) => chosen.has(one), (id) => run.subject(id).type === "path" || (run.marks[id] & JUDGED) > 0),
  };
}

/** Times that share a cause and a name, and for the path a rank. Each group is known by its position.
 * @param {Run} run @param {"idle" | "path"} type */
export function causesOf(run, type) {
  return run.once(`causes ${type}`, () => {
    const { waits, critical_path, subjects } = run.summary;
    /** @type {Map<string, {key: string, subject: Subject, ns: number, times: SubjectTime[]}>} */
    const groups = new Map();
    for (const time of type === "idle" ? waits : critical_path?.parts ?? []) {
      const subject = subjects[time.subject];
      const name = `${subject.cause} ${type === "path" && subject.process} ${subject.name}`;
      const group = groups.get(name) ?? { key: `${type}:${groups.size}`, subject, ns: 0, times: [] };
      groups.set(name, group);
      group.ns += time.ns;
      group.times.push(time);
    }
    return [...groups.values()];
  });
}

/** @param {Run} run @param {string} rest @param {"idle" | "path"} type */
function ofCause(run, rest, type) {
  const group = rowAt(causesOf(run, type), rest);
  return group && ofSubjects(run, `${type === "idle" ? "idle" : "critical path"}, ${group.subject.name}`, group.times);
}

/** @param {Run} run @param {string} rest */
function ofNode(run, rest) {
  const { dataflow } = run.summary;
  const node = rowAt(dataflow?.nodes ?? [], rest);
  if (!node || node.gpu_ns === null) return undefined;
  const ids = run.find((one) => isWork(one) && one.name === node.name, (id) =>
    run.start[id] === node.start_ns && run.length[id] === node.gpu_ns &&
    run.report.processes[run.line(id).track.process ?? 0].pid === dataflow?.pid);
  return { label: `node ${node.id}`, ids: ids.subarray(0, 1), ns: node.gpu_ns, count: 1 };
}

/** @type {Record<string, (run: Run, rest: string) => Link | undefined>} */
const LINKS = {
  finding(run, rest) {
    const [finding, grounds] = [rowAt(run.report.findings, rest), rowAt(run.summary.grounds, rest)];
    const mark = markOf(Number(rest));
    return finding && grounds && {
      label: finding.id.replaceAll("_", " "), ids: run.find(() => true, (id) => (run.marks[id] & mark) !== 0),
      ns: grounds.ns, count: grounds.type === "wait" ? undefined : grounds.count,
    };
  },
  kind(run, rest) {
    const kind = run.summary.kinds.find(({ name }) => name === rest);
    return kind && {
      label: `kind ${rest}`, ids: run.find((one) => one.kind === rest, (id) => (run.marks[id] & JUDGED) > 0),
      ns: kind.gpu_ns, count: kind.count,
    };
  },
  category: (run, rest) => ofSums(run, `category ${rest}`, (sum) => sum.category === rest),
  kernel(run, rest) {
    const row = rowAt(run.report.kernels, rest);
    return row && ofSums(run, row.short_name, (sum) => run.kernel(sum)?.source.summary === row);
  },
  brick(run, rest) {
    const row = brickRowOf(run, rest);
    if (!row) return undefined;
    // A brick comes after the one around it.
    const isInside = [false];
    run.summary.bricks.forEach(({ parent }, id) => isInside[id] = id > 0 && (row.ids.has(id) || isInside[parent]));
    return ofSums(run, `work in ${row.name}`, (sum) => isInside[sum.brick]);
  },
  ranges(run, rest) {
    const row = brickRowOf(run, rest);
    return row && {
      label: row.name, ids: run.find((one) => one.type === "brick" && row.ids.has(one.brick)), ns: row.host_ns,
    };
  },
  frame(run, rest) {
    const frame = frameOf(run, rest);
    const parts = new Set(frame?.allParts());
    if (!frame?.isOfTheHost) return frame && ofSums(run, frame.name, (_, i) => parts.has(i));
    return ofSubjects(run, `idle, ${frame.name}`, run.summary.waits.filter((_, i) => parts.has(i)));
  },
  idle: (run, rest) => ofCause(run, rest, "idle"),
  path: (run, rest) => rest ? ofCause(run, rest, "path")
    : ofSubjects(run, "critical path", run.summary.critical_path?.parts ?? []),
  node: ofNode,
  event(run, rest) {
    const id = run.eventOf(`event:${rest}`);
    return id === null ? undefined : { label: run.subject(id).name, ids: Uint32Array.of(id) };
  },
  type: (run, rest) => ({ label: rest, ids: run.find(({ type }) => type === rest) }),
  tally: tallyOf,
};

/** Nothing for a key that names nothing in this page. @param {Run} run @param {string} key */
export function linkOf(run, key) {
  const [type, rest] = splitKey(key);
  return Object.hasOwn(LINKS, type) ? LINKS[type](run, rest) : undefined;
}

/** @param {Run} run @param {Link} link */
export const shownNs = (run, { ids, nsOf }) => ids.reduce((sum, id) => sum + (nsOf ? nsOf(id) : run.length[id]), 0);

/** How much of it the page lacks, in words. Empty if nothing. @param {Run} run @param {Link} link */
export function outside(run, link) {
  const ns = (link.ns ?? 0) - shownNs(run, link);
  const more = (link.count ?? 0) - link.ids.length;
  if (run.summary.is_whole || (ns <= 0 && more <= 0)) return "";
  return `${link.count === undefined ? duration(ns) : `${counted(more, "event")} (${duration(ns)})`} outside this page`;
}

/** What makes a button lead to events. @param {App} app @param {string} key @returns {Attributes} */
export const reveals = (app, key) => ({ "data-events": key, onclick: () => app.jump((view) => view.reveal(key)) });

/** The same, or null if the page has none of them. @param {App} app @param {string} key */
export const leadsTo = (app, key) =>
  app.run.summary.is_whole || linkOf(app.run, key)?.ids.length ? reveals(app, key) : null;

/** "Show its 12 kernels (1.20 ms) on the timeline".
 * @param {App} app @param {string} key @param {string} one What its events are. @param {string} [many] */
export function eventsLink(app, key, one, many) {
  const link = linkOf(app.run, key);
  if (!link?.ns) return null;
  const what = `its ${link.count === undefined ? one : counted(link.count, one, many)}`;
  const attributes = leadsTo(app, key);
  if (!attributes) return note(`The timeline of this page has none of ${what} (${duration(link.ns)}).`);
  const rest = outside(app.run, link);
  return html("p", { class: "events" },
    html("button", { class: "link", ...attributes }, `Show ${what} (`,
      html("span", { class: "figure" }, duration(link.ns)), ") on the timeline"),
    rest && html("span", { class: "faint" }, ` · ${rest}`));
}
