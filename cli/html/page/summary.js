// The first view: the verdict, each GPU's budget and the findings.
import { html, link, note, prose, section } from "brick/dom.js";
import { bytes, count, counted, duration, instant, path, percent } from "brick/format.js";
import { LOOKS, styleOf, swatch } from "brick/palette.js";
import { eventsOf } from "brick/places.js";
import { isWork } from "brick/run.js";
import { hostSitesTable, siteLines } from "brick/sites.js";
import { table } from "brick/table.js";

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

/** @param {App} app @param {Finding} finding */
function findingCard(app, finding) {
  const ids = eventsOf(app.run, finding);
  return html("li", { class: "card" },
    html("p", { class: "fix" }, html("b", {}, ...prose(finding.fix)), finding.saves_at_most_ns > 0 &&
      html("span", { class: "saving" }, finding.effect ?? `saves at most ${duration(finding.saves_at_most_ns)}`)),
    ...siteLines(finding),
    html("p", {}, ...prose(finding.evidence)),
    finding.place && note(`Where: ${finding.place}`),
    ids.length > 0
      ? link("Show on the timeline", () => app.reveal(finding.id.replaceAll("_", " "), ids))
      : note("Its events are not in this page's timeline."));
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
  const total = (title) => marked(report, "totals", title);
  return html("div", { class: "tiles" }, ...[
    [total("GPU time"), duration(gpuNs)], [total("Kernels"), count(totals.kernel_count)],
    [total("Copied"), bytes(totals.memcpy_bytes)], [total("Syncs"), count(totals.sync_count)],
    ["Steps", count(steps?.count ?? null)],
    [marked(report, "steps", "Median step"), duration((steady ?? steps)?.p50_ns ?? null)],
  ].map(([name, value]) => html("p", { class: "card" }, html("span", { class: "faint" }, name), html("b", {}, value))));
}

/** @param {App} app */
function idleTable({ run, reveal }) {
  /** @type {Map<string, number>} */
  const causes = new Map();
  for (const { name, ns } of run.report.idle) causes.set(name, (causes.get(name) ?? 0) + ns);
  const total = [...causes.values()].reduce((sum, ns) => sum + ns, 0);
  return causes.size > 0 && section(marked(run.report, "idle", "Why the GPU was idle"), table([...causes], [
    { title: "Cause", text: ([name]) => name },
    { title: "Idle", number: ([, ns]) => ns, format: duration },
    { title: "Share", number: ([, ns]) => ns, format: (ns) => percent(ns, total) },
  ], {
    page: 8,
    open: ([name]) => reveal(`gaps mostly in ${name}`, run.find((one) => one.type === "idle" && one.name === name)),
  }));
}

/** @param {App} app */
export function summaryView(app) {
  const { run, palette } = app;
  const { verdict, devices, steady, findings, categories } = run.report;
  return html("div", { class: "page" },
    html("h2", { class: "verdict" }, ...prose(verdict.text)),
    ...troubles(run.report), scopeNote(run.summary), tiles(run),
    devices.length > 0 && section(marked(run.report, "idle", steady ? "Budget of the steady steps" : "Budget"),
      ...(steady?.devices ?? devices).map(budget)),
    section("Findings", findings.length === 0
      ? note("There are no findings.")
      : html("ol", { class: "findings" }, ...findings.map((finding) => findingCard(app, finding)))),
    html("div", { class: "pair" },
      categories.length > 0 && section("GPU time by category", table(categories, [
        { title: "Category", text: (row) => row.name, cell: (row) => palette.tag(row.name) },
        { title: "GPU time", number: (row) => row.gpu_ns, format: duration },
        { title: "Share", number: (row) => row.percent, format: percent },
      ], { page: 8, open: ({ name }) => app.reveal(name, run.find((one) => isWork(one) && one.category === name)) })),
      idleTable(app)),
    hostSitesTable(run.report));
}
