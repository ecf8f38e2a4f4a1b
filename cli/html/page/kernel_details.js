// What the side panel says of a kernel: its figures, intensity, fused operations, source and PTX.
import { facts, html, note, section } from "brick/dom.js";
import {
  bytes, count, counted, duration, figure, fileAndLine, functionOf, percent, prefixed, UNKNOWN,
} from "brick/format.js";
import { eventsLink } from "brick/links.js";
import { kernelKey } from "brick/run.js";

/** A function, with its source if the run has that. @param {Place} place */
export function placeOf(place) {
  return html("div", { class: "frame" },
    place.function !== null || place.file === null ? `${functionOf(place)} ` : "",
    html("span", { class: "faint", title: place.file ?? place.module }, fileAndLine(place)),
    place.source_is_newer && note("The file is newer than the program, so its lines may have moved."),
    place.source.length > 0 && html("pre", { tabindex: 0 }, ...place.source.map(({ number, text }) =>
      html(number === place.line ? "mark" : "span", {}, `${String(number).padStart(4)}  ${text}\n`))));
}

/** @param {Intensity} row */
function intensityFacts(row) {
  /** @param {string} key */
  const bound = (key) => row.at_least.includes(key) ? "at least " : row.at_most.includes(key) ? "at most " : "";
  return facts(
    ["Basis", `${row.basis}: logical work, not counters`],
    ["Work a call", bound("flops") + prefixed(row.flops, "FLOP")],
    ["Bytes a call", bound("macro_bytes") + bytes(row.macro_bytes)],
    ["FLOP/B", `${figure(row.macro_intensity)} macro, ${figure(row.midi_intensity)} midi, ${
      figure(row.micro_intensity)} micro`],
    ["Speed", `${prefixed(row.flops_per_s, "FLOP/s")}, ${prefixed(row.bytes_per_s, "B/s")}`],
    ["Bound by", row.bound ?? UNKNOWN], ["Of its roof", percent(row.roof_percent)],
    ["Occupancy", row.occupancy_percent !== null && `${percent(row.occupancy_percent)} in theory`]);
}

/** A kernel has a row for each basis, which is a mean over the launches that have it. @param {Intensity[]} rows */
function intensityOf(rows) {
  if (rows.length === 0) return [note("Unknown.")];
  const known = rows.filter(({ basis }) => basis !== "unknown");
  return [
    ...known.flatMap((row) => [
      note(row.count === 1 ? "Of 1 launch:" : `Mean of ${count(row.count)} launches:`), intensityFacts(row)]),
    ...rows.filter(({ basis }) => basis === "unknown").map((row) => note(
      (known.length > 0 ? `${counted(row.count, "other launch", "other launches")}: unknown` : "Unknown") +
      (row.reason ? ` (${row.reason}).` : "."))),
  ];
}

/** @param {Kernel | undefined} kernel @param {KernelRow} row */
function ptxOf(kernel, row) {
  if (!kernel?.ptx) {
    return note(kernel?.ptx_is_cut
      ? "The page has no room for it. `brickctl source --ptx` shows it."
      : `None${row.no_ptx ? `: ${row.no_ptx}` : " was recorded."}`);
  }
  return html("details", {},
    html("summary", {}, `Show the PTX${kernel.source.target ? ` for ${kernel.source.target}` : ""}`),
    html("pre", { tabindex: 0 }, kernel.ptx),
    kernel.ptx_is_cut && note("It is cut short. `brickctl source --ptx` shows all of it."));
}

/** @param {App} app @param {KernelRow} row @returns {Child[]} */
export function kernelSections(app, row) {
  const { run, palette } = app;
  const { report } = run;
  const kernel = run.kernels.get(kernelKey(row));
  const fusion = report.fusions.find(({ index }) => kernelKey(report.kernels[index]) === kernelKey(row));
  const intensities = report.intensity.filter(({ name }) => name === row.name);
  const name = kernel?.demangled ?? row.name;
  return [
    section("All its launches",
      row.count === 0 ? note("The options that wrote this page leave them out of its figures.") : facts(
        ["Kind", palette.tag(row.kind)], ["Calls", count(row.count)],
        ["GPU time", `${duration(row.total_ns)} (${percent(row.total_ns, run.gpuNs)})`],
        ["Median", duration(row.p50_ns)], ["Range", `${duration(row.min_ns)} to ${duration(row.max_ns)}`]),
      eventsLink(app, `kernel:${report.kernels.indexOf(row)}`, "launch", "launches")),
    section("Intensity", ...intensityOf(intensities)),
    fusion && section("Fused ops",
      facts(["Compiler", fusion.compiler], ["Fusion", fusion.fusion], ["Ops", fusion.ops.join(", ") || UNKNOWN])),
    kernel?.source.definition && section("Source", placeOf(kernel.source.definition)),
    section("PTX", ptxOf(kernel, row)),
    name !== row.short_name && section("Whole name", html("code", {}, name)),
  ];
}

/** @param {App} app @param {KernelRow | undefined} row */
export const kernelPanel = (app, row) => row ? [html("h2", {}, row.short_name), ...kernelSections(app, row)] : null;
