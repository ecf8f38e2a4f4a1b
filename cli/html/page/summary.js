// The first view: the verdict, each GPU's budget and the findings.
import { brickRows } from "brick/brick_rows.js";
import { html, note, prose, section } from "brick/dom.js";
import { bytes, count, counted, duration, instant, path, percent } from "brick/format.js";
import { causesOf, eventsLink, leadsTo, linkOf, total } from "brick/links.js";
import { LOOKS, styleOf, swatch } from "brick/palette.js";
import { hostSitesTable, siteLines } from "brick/sites.js";
import { table } from "brick/table.js";

const MOST_BUDGETS = 4;

/** @type {["compute" | "communication" | "transfer" | "idle", import("brick/palette.js").Look][]} */
const PARTS = [
  ["compute", { fill: "--accent", ink: "--paper" }],
  ["communication", { fill: "#ee8866", ink: "#14171c", texture: "dots" }],
  ["transfer", LOOKS.transfer],
  ["idle", LOOKS.idle],
];

/** Which events the page has, if not all. @param {Summary} summary */
export function scopeNote({ extent, is_whole, windows }) {
  const stretches = windows.map(({ label, start_ns, end_ns, is_cut }) => {
    const ends = [start_ns, end_ns].map((ns) => instant(ns, (end_ns - start_ns) / 10, end_ns));
    return `${label} (${ends.join(" to ")}${is_cut ? ", cut short" : ""})`;
  });
  if (is_whole) return null;
  const isAll = windows.length === 1 && windows[0].label === extent && !windows[0].is_cut;
  return html("p", { class: "scope" }, isAll ? `This page has only ${stretches[0]}.`
    : `The timeline has only ${stretches.join(" and ")}. The other views cover ${extent}. ` +
      "For another part, write the page with --from and --to.");
}

/** @param {Device} device */
function budget(device) {
  const parts = PARTS.map(([name, look]) => ({ name, look, ns: device[`${name}_ns`] })).filter(({ ns }) => ns > 0);
  return html("div", { class: "budget" },
    html("p", {}, html("b", {}, `GPU ${device.id}`), device.name && ` · ${device.name}`,
      ` · ${duration(device.span_ns)}`),
    html("div", { class: "bar" }, ...parts.map(({ name, look, ns }) =>
      html("span", { class: look.texture ?? null, style: `${styleOf(look)}; flex: ${ns}`, title: name }))),
    html("p", { class: "legend" }, ...parts.map(({ name, look, ns }) => html("span", { class: "tag" },
      swatch(look), `${name} ${percent(ns, device.span_ns)}`, html("span", { class: "faint" }, duration(ns))))));
}

/** @type {Record<string, [string, string?]>} */
const EVENTS = {
  kernel: ["kernel"], transfer: ["copy", "copies"], work: ["GPU operation"], wait: ["idle time"],
};

/** @param {App} app @param {number} position */
function groundsOf(app, position) {
  const { type, brick, longest_start_ns, longest_ns } = app.run.summary.grounds[position];
  if (brick.length > 0) {
    const row = brickRows(app.run, "apart").find((one) => path(one.path) === path(brick));
    return [row && eventsLink(app, `ranges:${row.key}`, "time on the host")];
  }
  if (!type) return [];
  const key = `finding:${position}`;
  const [from, to] = [Math.max(0, longest_start_ns - longest_ns), longest_start_ns + 2 * longest_ns];
  return [eventsLink(app, key, ...EVENTS[type]), linkOf(app.run, key)?.ids.length === 0 &&
    note(`For the longest, write the page with \`--from ${Math.floor(from / 1e6)}ms --to ${Math.ceil(to / 1e6)}ms\`.`)];
}

/** The step as recorded and after the fix, to one scale. @param {Finding} finding */
function prediction({ step_ns, predicted_step_ns, predicted_low_ns, predicted_high_ns }) {
  if (!step_ns || predicted_step_ns === null) return null;
  /** @param {string} name @param {number} ns @param {string} fill @param {string} [more] */
  const bar = (name, ns, fill, more = "") => [
    html("span", { class: "faint" }, name),
    html("span", {}, html("span", {
      class: "length", style: `background: var(${fill}); width: ${50 * ns / Math.max(step_ns, predicted_step_ns)}%`,
    }), ` ${duration(ns)}`, html("span", { class: "faint" }, more)),
  ];
  return html("div", { class: "prediction" }, ...bar("Recorded", step_ns, "--call"),
    ...bar("Predicted", predicted_step_ns, "--accent",
      ` (${duration(predicted_low_ns)} to ${duration(predicted_high_ns)})`));
}

/** @param {App} app @param {Finding} finding @param {number} position */
function findingCard(app, finding, position) {
  return html("li", { class: "card" },
    html("p", { class: "fix" }, html("b", {}, ...prose(finding.fix)), finding.saves_at_most_ns > 0 &&
      html("span", { class: "saving" },
        ...prose(finding.effect ?? `saves at most ${duration(finding.saves_at_most_ns)}`))),
    ...siteLines(finding),
    html("p", {}, ...prose(finding.evidence)),
    finding.place && note(`Where: ${finding.place}`),
    prediction(finding), ...groundsOf(app, position));
}

/** @param {RunReport} report */
function troubles({ failures, unfinished, quality }) {
  /** @param {string[]} names */
  const inside = (names) => names.length > 0 ? ` in ${path(names)}` : "";
  return [
    ...failures.filter((row) => row.harm !== "expected").map((row) => `${row.call} failed ${
      counted(row.count, "time")} with ${row.error}${inside(row.path)}${row.kernel ? ` (${row.kernel})` : ""}`),
    ...unfinished.map((row) => `${row.kernel ?? "Work"} was launched${inside(row.path)}, and has no recorded end`),
    ...quality.warnings,
  ].map((text) => html("p", { class: "warning" }, html("b", {}, "Warning: "), ...prose(text)));
}

/** @param {RunReport} report @param {string} figure @param {string} title */
function marked({ quality }, figure, title) {
  return quality.issues.some((issue) => issue.invalidates.includes(figure)) ? `${title} (unreliable)` : title;
}

/** @param {import("brick/run.js").Run} run */
function tiles({ report, gpuNs }) {
  const { totals, steps, steady } = report;
  /** @param {string} title */
  const summed = (title) => marked(report, "totals", title);
  return html("div", { class: "tiles" }, ...[
    [summed("GPU time"), duration(gpuNs)], [summed("Kernels"), count(totals.kernel_count)],
    [summed("Copied"), bytes(totals.memcpy_bytes)], [summed("Syncs"), count(totals.sync_count)],
    ["Steps", count(steps?.count ?? null)],
    [marked(report, "steps", "Median step"), duration((steady ?? steps)?.p50_ns ?? null)],
  ].map(([name, value]) => html("p", { class: "card" }, html("span", { class: "faint" }, name), html("b", {}, value))));
}

/** @param {App} app */
function idleTable(app) {
  const { run, address } = app;
  const causes = causesOf(run, "idle");
  const idleNs = total(causes, ({ ns }) => ns);
  return causes.length > 0 && section(marked(run.report, "idle", "Why the GPU was idle"),
    note(`In ${run.summary.judged}.`), table(causes, [
      { title: "Cause", text: ({ subject }) => subject.name },
      { title: "Idle", number: ({ ns }) => ns, format: duration, isFigure: true },
      { title: "Share", number: ({ ns }) => ns, format: (ns) => percent(ns, idleNs) },
    ], { page: 8, keptIn: [address, "idle"], link: ({ key }) => leadsTo(app, key) }));
}

/** @param {App} app @param {"kind" | "category"} by @param {Share[]} rows @param {string} meaning */
function shareTable(app, by, rows, meaning) {
  const exclusiveNs = total(rows, (row) => row.exclusive_ns);
  return rows.length > 0 && section(`GPU time by ${by}`, note(meaning), table(rows, [
    { title: by === "kind" ? "Kind" : "Category", text: (row) => row.name, cell: (row) => app.palette.tag(row.name) },
    { title: "GPU time", number: (row) => row.gpu_ns, format: duration, isFigure: true },
    { title: "Share", number: (row) => row.exclusive_ns, format: (ns) => percent(ns, exclusiveNs) },
  ], { page: 8, keptIn: [app.address, by], link: ({ name }) => leadsTo(app, `${by}:${name}`) }));
}

/** @param {App} app */
export function summaryView(app) {
  const { run } = app;
  const { verdict, devices, steady, findings, categories, no_prediction } = run.report;
  const { judged, extent, kinds } = run.summary;
  const budgets = (steady?.devices ?? devices).map(budget);
  return html("div", { class: "page" },
    html("h2", { class: "verdict" }, ...prose(verdict.text)),
    ...troubles(run.report), scopeNote(run.summary),
    run.summary.has_subset && html("p", { class: "scope" }, "This page was written for only some of the work. The " +
      "totals, categories, kernels, bricks and flame graph count only that. The verdict, the findings, the kinds and " +
      "the timeline have all."),
    tiles(run),
    devices.length > 0 && section(marked(run.report, "idle", steady ? "The GPU's time in steady steps" : "Budget"),
      ...budgets.slice(0, MOST_BUDGETS), budgets.length > MOST_BUDGETS && html("details", {},
        html("summary", {}, counted(budgets.length - MOST_BUDGETS, "more GPU")), ...budgets.slice(MOST_BUDGETS))),
    section("Findings", findings.length === 0
      ? note("There are no findings.")
      : html("ol", { class: "findings" }, ...findings.map((finding, i) => findingCard(app, finding, i))),
    no_prediction && note(`There are no predictions, as ${no_prediction}.`)),
    html("div", { class: "pair" },
      shareTable(app, "kind", kinds, `What each kernel computes, in ${judged}. The verdict counts kinds.`),
      shareTable(app, "category", categories,
        `The part of the model that launched it, such as a norm, or else its kind. In ${extent}.`)),
    idleTable(app), hostSitesTable(app));
}
