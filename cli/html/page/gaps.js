// The GPUs' idle gaps: their list, and what the side panel says of one.
import { facts, html, link, note, section } from "brick/dom.js";
import { filteredTable } from "brick/filter.js";
import { count, duration, instant, path, percent } from "brick/format.js";
import { reveals } from "brick/links.js";
import { labelOf } from "brick/run.js";
import { lineOf, siteLabel } from "brick/sites.js";

/** @typedef {import("brick/run.js").Run} Run */

const MOST_LISTED = 5000;
const MOST_CAUSES = 8;
const MOST_THREADS = 3;

/** What the host was doing, by the causes of docs/report.md. @param {Subject} wait */
function activityOf({ cause, name, state }) {
  const mostly = state ? `, ${state}` : "";
  switch (cause) {
    case "queued": return "had already launched the next work";
    case "host_function": return "ran a host function that was queued on the stream";
    case "unknown": return `is not on record (${name})`;
    case "untraced": return `ran code that no range names${mostly}`;
    case "range": return `ran code in ${name}${mostly}`;
    case "jit": return `compiled or loaded code in ${name}${mostly}`;
    case "queue_full": return "waited for room in the launch queue";
    case "profiler": return `was held up by the profiler (${name})`;
    default: return `was in ${name}`;
  }
}

/** The events of one type of a group's rows that lie in a time.
 * @param {Run} run @param {string} group @param {string} type @param {number} from @param {number} to */
function eventsIn(run, group, type, from, to) {
  return run.lines.filter(({ track }) => track.type === type && track.group === group)
    .flatMap(({ lane }) => [...lane.ids.subarray(...lane.within(from, to))]).filter((id) => run.end(id) > from);
}

/** A gap's waits by subject, longest first. @param {Run} run @param {number} id That of a gap, or of one wait. */
function causesIn(run, id) {
  /** @type {Map<Subject, {subject: Subject, ns: number, id: number}>} */
  const causes = new Map();
  for (const wait of eventsIn(run, run.line(id).track.group, "waits", run.start[id], run.end(id))) {
    const subject = run.subject(wait);
    const cause = causes.get(subject) ?? { subject, ns: 0, id: wait };
    causes.set(subject, cause);
    cause.ns += run.length[wait];
  }
  return [...causes.values()].sort((a, b) => b.ns - a.ns);
}

/** The call that launched the work which ends a gap. @param {Run} run @param {number} gap */
function callBehind(run, gap) {
  const work = run.launch(gap);
  return work === null ? null : run.launch(work);
}

/** A wait with no place of its own gets that of the launch.
 * @param {Run} run @param {Subject} wait @param {number} gap */
function placeOfWait(run, wait, gap) {
  const call = wait.cause === "queued" || wait.cause === "host_function" ? callBehind(run, gap) : null;
  return call === null ? wait : run.subject(call);
}

/** @param {App} app @param {number} id */
export const linkTo = (app, id) => link(labelOf(app.run.subject(id)), () => app.jump((timeline) => timeline.visit(id)));

/** The CUDA call, or else the brick, that each thread of a process was in. Calls come first.
 * @param {Run} run @param {number | null} process @param {number} time */
function placesAt(run, process, time) {
  const threads = new Set(run.lines.filter(({ track }) => track.process === process &&
    (track.type === "calls" || track.type === "bricks")).map(({ track }) => track.group));
  return [...threads].flatMap((thread) => {
    const [call, brick] = ["calls", "bricks"].map((type) => eventsIn(run, thread, type, time, time + 1).at(-1));
    const id = call ?? brick;
    return id === undefined ? [] : [{ thread, id, around: id === call ? brick : undefined, isCall: id === call }];
  }).sort((a, b) => Number(b.isCall) - Number(a.isCall));
}

/** When queued work was launched, and what the host had gone on to.
 * @param {App} app @param {number} wait @param {number} call @returns {[string, Child][]} */
function queuedFacts(app, wait, call) {
  const { run } = app;
  const { group, process } = run.line(call).track;
  const places = placesAt(run, process, run.start[wait] + run.length[wait] / 2).slice(0, MOST_THREADS);
  const early = run.start[wait] - run.end(call);
  return [
    ["Launched by", html("span", {}, linkTo(app, call), early > 0 && `, ${duration(early)} earlier`)],
    ["Meanwhile in", places.length === 0 ? "no CUDA call and no range, on any thread"
      : html("div", {}, ...places.map(({ thread, id, around }) => html("div", {}, linkTo(app, id),
        around !== undefined && ` in ${run.subject(around).name}`, thread !== group && ` (${thread})`, " ",
        lineOf(run, run.subject(id)))))],
  ];
}

/** @param {App} app @param {number} id That of a gap, or of one wait. @returns {Child[]} */
export function gapSections(app, id) {
  const { run } = app;
  const [gap = id] = eventsIn(run, run.line(id).track.group, "idle", run.start[id], run.end(id));
  const [work, call] = [run.launch(gap), callBehind(run, gap)];
  const causes = causesIn(run, id);
  const rest = causes.slice(MOST_CAUSES);
  const noLine = run.summary.stacks.length === 0 ? "unknown, as the trace has no stacks" : "unknown";
  return [
    facts(["Ended by", work !== null && linkTo(app, work)], ["Part of", gap !== id &&
      link(`a gap of ${duration(run.length[gap])}`, () => app.jump((timeline) => timeline.visit(gap)))]),
    section("What the host was doing", ...causes.slice(0, MOST_CAUSES).map(({ subject, ns, id: wait }) => {
      const place = placeOfWait(run, subject, gap);
      const lacksLaunch = subject.cause === "queued" && call === null;
      return html("div", { class: "cause" },
        html("p", {}, html("b", {}, `${duration(ns)} (${percent(ns, run.length[id])})`),
          ` The host ${activityOf(subject)}.`),
        lacksLaunch ? note("That launch is not in this page.") : facts(
          ...place !== subject && call !== null ? queuedFacts(app, wait, call) : [],
          [place === subject ? "In brick" : "From brick", path(run.path(place.brick)) || "none"],
          [place === subject ? "At line" : "From line", lineOf(run, place) ?? noLine]));
    }), rest.length > 0 &&
      note(`${count(rest.length)} more places have ${duration(rest.reduce((sum, { ns }) => sum + ns, 0))}.`)),
  ];
}

/** The step that has most of a gap, if any has a part.
 * @param {Run} run @param {number} id @param {number} process */
function stepOfGap(run, id, process) {
  let [index, most] = [/** @type {number | null} */ (null), 0];
  for (const step of run.summary.steps) {
    const { start_ns, end_ns } = step.parts[process];
    const ns = Math.min(end_ns, run.end(id)) - Math.max(start_ns, run.start[id]);
    if (ns > most) [index, most] = [step.index, ns];
  }
  return index;
}

/** @param {App} app */
export function gapsView(app) {
  const { run } = app;
  const all = run.find(({ type }) => type === "idle");
  if (all.length === 0) return html("div", { class: "page" }, note("The timeline of this page has no idle gaps."));
  const rows = [...all.sort((a, b) => run.length[b] - run.length[a]).subarray(0, MOST_LISTED)].map((id) => {
    const { name } = run.subject(id);
    const wait = causesIn(run, id).find(({ subject }) => subject.name === name)?.subject ?? run.subject(id);
    const place = placeOfWait(run, wait, id);
    const site = run.site(place.stack);
    return {
      id, name, brick: run.summary.bricks[place.brick].name, path: path(run.path(place.brick)),
      line: site ? siteLabel({ ...site, is_next_launch: place.is_next_launch }) : "",
      gpu: run.line(id).track.group.replace(/(GPU \d+).*/s, "$1"),
      step: stepOfGap(run, id, wait.process ?? 0),
    };
  });
  const { element, toolbar, fill } = filteredTable(app, "gap", () => rows,
    (row) => [["cause", row.name], ["brick", row.path], ["line", row.line], ["GPU", row.gpu]], [
      { title: "Main cause", text: (row) => row.name },
      { title: "Length", number: ({ id }) => run.length[id], format: duration, isFigure: true },
      { title: "Start", number: ({ id }) => run.start[id], format: (ns) => instant(ns, 1000) },
      { title: "Step", number: (row) => row.step, cell: (row) => String(row.step ?? "") },
      { title: "GPU", text: (row) => row.gpu },
      { title: "Brick", text: (row) => row.path, cell: (row) => row.brick },
      { title: "Line", text: (row) => row.line },
    ], { link: ({ id }) => reveals(app, `event:${id}`) });
  if (all.length > rows.length) toolbar.append(note(`These are the longest of the timeline's ${count(all.length)}.`));
  fill();
  return element;
}
