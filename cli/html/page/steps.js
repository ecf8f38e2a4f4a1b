// The view of the steps: their times, the slow ones, the ranks' parts in them, and the critical path.
import { html, note, pressable, section, svg } from "brick/dom.js";
import { duration, percent } from "brick/format.js";
import { heatMap } from "brick/heat_map.js";
import { causesOf, eventsLink, leadsTo, total } from "brick/links.js";
import { swatch } from "brick/palette.js";
import { roundStride } from "brick/ruler.js";
import { table } from "brick/table.js";

const [WIDTH, HEIGHT] = [1000, 230];
const [LEFT, RIGHT, TOP, BOTTOM] = [80, WIDTH - 8, 14, HEIGHT - 24];
const MOST_NUMBERS = 16;
// The scale is that of the steady steps, and reaches this far above the longest.
const HEADROOM = 1.15;

/** @type {Record<string, string>} */
const PATH_KINDS = { host: "host code", call: "CUDA call", queued: "launch latency", earlier: "earlier work" };

/** Goes to a step on the timeline, or says how to get it. @param {App} app @param {number} index */
export function goToStep(app, index) {
  const step = app.run.stepOf(`step:${index}`);
  if (step) app.jump((timeline) => timeline.showStep(step));
  else app.open(`step:${index}`);
}

/** @param {StepGroup} group */
export const nameOfGroup = ({ first_index, count }) =>
  count === 1 ? `Step ${first_index}` : `Steps ${first_index} to ${first_index + count - 1}`;

/** @param {App} app @param {StepGroup[]} groups */
function chart(app, groups) {
  const slow = new Set(app.run.report.steps?.slow.map(({ index }) => index));
  const steady = groups.filter((group) => !group.is_warm_up);
  const top = HEADROOM * Math.max(1, ...(steady.length > 0 ? steady : groups).map((group) => group.longest_ns));
  const width = (RIGHT - LEFT) / Math.max(MOST_NUMBERS, groups.length);
  /** @param {number} ns */
  const yOf = (ns) => BOTTOM - (BOTTOM - TOP) * Math.min(1, ns / top);
  const stride = roundStride(top / 5);
  const levels = Array.from({ length: Math.floor(top / stride) + 1 }, (_, i) => i * stride);
  const bars = groups.map((group, i) => {
    const { count, mean_ns, longest_ns, longest_index } = group;
    const sort = group.is_warm_up ? "warm-up" : slow.has(longest_index) ? "slow" : "usual";
    const text = `${nameOfGroup(group)}: ${duration(mean_ns)}${
      count > 1 ? ` on average, and ${duration(longest_ns)} in step ${longest_index}` : ""}${
      sort === "usual" ? "" : ` (${sort})`}`;
    /** @param {number} ns @param {string} part */
    const bar = (ns, part) => svg("rect", {
      class: part, x: LEFT + width * (i + 0.1), width: 0.8 * width, y: yOf(ns), height: BOTTOM - yOf(ns),
    });
    return svg("g", {
      ...pressable({ onclick: () => goToStep(app, longest_index) }),
      tabindex: sort === "slow" || groups.length <= MOST_NUMBERS ? 0 : -1, class: `step ${sort}`, "aria-label": text,
    }, svg("title", {}, text), bar(top, "column"), bar(longest_ns, "longest"), bar(mean_ns, "mean"),
    longest_ns > top && svg("text", { class: "middle small", x: LEFT + width * (i + 0.5), y: TOP - 3 }, "▲"));
  });
  const every = roundStride(groups.length / MOST_NUMBERS);
  return svg("svg", { class: "plot", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "group", "aria-label": "Step times" },
    ...levels.flatMap((ns) => [svg("path", { class: "grid", d: `M${LEFT} ${yOf(ns)}H${RIGHT}` }),
      svg("text", { x: LEFT - 8, y: yOf(ns) + 4, class: "end faint" }, ns === 0 ? "0" : duration(ns))]),
    ...groups.map(({ first_index }, i) => i % every === 0 &&
      svg("text", { x: LEFT + width * (i + 0.5), y: BOTTOM + 17, class: "middle faint" }, String(first_index))),
    ...bars);
}

/** @param {App} app */
function incidents(app) {
  const { slow = [], waits = [], changes = [] } = app.run.report.steps ?? {};
  const rows = /** @type {const} */ ([[slow, "Step"], [waits, "The wait before step"], [changes, "From step"]])
    .flatMap(([list, words]) => list.filter((row) => row.index !== null && !row.is_deleted)
      .map((row) => ({ ...row, name: `${words} ${row.index}` })));
  return rows.length > 0 && section("Slow steps and lasting changes", table(rows, [
    { title: "When", text: (row) => row.name },
    { title: "Time", number: (row) => row.ns, format: duration },
    { title: "Usual", number: (row) => row.usual_ns, format: duration },
    {
      title: "What grew",
      text: ({ differences: [first], rank }) => !first ? "" : `${first.name}, by ${duration(first.extra_ns)}${
        rank !== null && app.run.ranks.length > 1 ? ` on rank ${rank}` : ""}`,
    },
  ], {
    page: 10, keptIn: [app.address, "slow"], link: (row) => ({ onclick: () => goToStep(app, row.index ?? 0) }),
  }));
}

/** @param {App} app */
function criticalPath(app) {
  const { run, palette, address } = app;
  const { critical_path, processes } = run.summary;
  if (!critical_path) {
    const { no_prediction } = run.report;
    return note(`There is no critical path${no_prediction ? `, as ${no_prediction}` : " for this page's work"}.`);
  }
  const parts = causesOf(run, "path");
  const allNs = total(parts, ({ ns }) => ns);
  /** @param {typeof parts[0]} part */
  const kindOf = ({ subject: { cause } }) => PATH_KINDS[cause ?? ""] ?? cause;
  return section(`Critical path of ${critical_path.step === null ? "the run" : `step ${critical_path.step}`}`,
    note("The chain of work, each waiting for the one before, that sets the time. Only shortening these helps."),
    eventsLink(app, "path", "whole path"), table(parts, [
      { title: "Part", text: ({ subject }) => subject.name },
      { title: "Time", number: ({ ns }) => ns, format: duration, isFigure: true },
      { title: "Share", number: ({ ns }) => ns, format: (ns) => percent(ns, allNs) },
      {
        title: "Type", text: kindOf,
        cell: (part) => html("span", { class: "tag" }, swatch(palette.subject(part.subject)), kindOf(part)),
      },
      ...run.ranks.length < 2 ? []
        : [{ title: "Process", text: (/** @type {typeof parts[0]} */ part) => processes[part.subject.process ?? 0] }],
    ], { page: 12, keptIn: [address, "path"], link: ({ key }) => leadsTo(app, key) }));
}

/** @param {App} app */
export function stepsView(app) {
  const groups = app.run.summary.step_groups;
  const [{ count = 1 } = {}] = groups;
  return html("div", { class: "page" },
    groups.length === 0 ? note("No steps were found in this run.") : html("div", {}, html("h2", {}, "Step times"),
      note(`${count > 1 ? `A bar is the mean of ${count} steps, and its pale part reaches to their longest. ` : ""
      }Slow steps are red and warm-up is grey. Click a bar to go to its ${count > 1 ? "longest " : ""}step.`),
      chart(app, groups)),
    incidents(app), groups.length > 0 && app.run.ranks.length > 1 && heatMap(app, groups), criticalPath(app));
}
