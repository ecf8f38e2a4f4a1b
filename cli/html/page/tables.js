// The views that list kernels and bricks.
import { facts, filterBox, html, link, note, section } from "brick/dom.js";
import { count, counted, duration, path, percent } from "brick/format.js";
import { showKernel } from "brick/kernel_details.js";
import { table } from "brick/table.js";

/**
 * @template Row
 * @param {string} noun @param {Row[]} rows @param {(row: Row) => string} words
 * @param {(rows: Row[]) => HTMLElement} build
 */
function filtered(noun, rows, words, build) {
  const holder = html("div");
  const status = html("span", { class: "faint", role: "status" });
  /** @param {string} query */
  function fill(query) {
    const found = rows.filter((row) => words(row).toLowerCase().includes(query));
    status.textContent = counted(found.length, noun);
    holder.replaceChildren(build(found));
  }
  fill("");
  return html("div", { class: "page wide" },
    html("div", { class: "toolbar" }, filterBox(`Filter ${noun}s`, fill), status), holder);
}

/** @param {App} app */
export function kernelsView(app) {
  const { run, palette } = app;
  return filtered("kernel", run.report.kernels, (row) => `${row.short_name} ${row.name} ${row.kind}`,
    (rows) => table(rows, [
      { title: "Kernel", text: (row) => row.short_name },
      { title: "Kind", text: (row) => row.kind, cell: (row) => palette.tag(row.kind) },
      { title: "GPU time", number: (row) => row.total_ns, format: duration },
      { title: "Share", number: (row) => row.total_ns, format: (ns) => percent(ns, run.gpuNs) },
      { title: "Calls", number: (row) => row.count },
      { title: "Median", number: (row) => row.p50_ns, format: duration },
      { title: "p99", number: (row) => row.p99_ns, format: duration },
      { title: "Longest", number: (row) => row.max_ns, format: duration },
    ], { sortedBy: 2, open: (row) => showKernel(app, row) }));
}

/** @param {App} app @param {BrickRow} row */
function showBrick(app, row) {
  const { run } = app;
  const name = row.path[row.path.length - 1];
  const ids = run.find((one) =>
    one.type.endsWith("brick") && one.name === name && path(run.path(one.brick)) === path(row.path));
  app.details(
    html("h2", {}, name),
    facts(["Path", path(row.path)], ["Category", app.palette.tag(row.category)], ["Calls", count(row.count)],
      ["GPU time", duration(row.gpu_ns)], ["Its own", duration(row.self_gpu_ns)], ["Host time", duration(row.host_ns)]),
    ids.length > 0 && link("Show on the timeline", () => app.reveal(name, ids)),
    row.kernels.length > 0 && section("Its own kernels", table(row.kernels, [
      { title: "Kernel", text: (kernel) => kernel.short_name },
      { title: "GPU time", number: (kernel) => kernel.gpu_ns, format: duration },
      { title: "Calls", number: (kernel) => kernel.count },
    ], { open: ({ index }) => showKernel(app, run.report.kernels[index]) })));
}

/** @param {BrickRow} row */
function brickName({ path: names }) {
  return html("span", {}, names[names.length - 1],
    names.length > 1 && html("span", { class: "faint" }, ` ‹ ${names.slice(0, -1).reverse().join(" ‹ ")}`));
}

/** @param {App} app */
export function bricksView(app) {
  const { run, palette } = app;
  if (run.report.bricks.length === 0) {
    return html("div", { class: "page" }, note("This run has no bricks. NVTX ranges around its work would make them."));
  }
  return filtered("brick", run.report.bricks, (row) => path(row.path), (rows) => table(rows, [
    { title: "Brick", text: (row) => path(row.path), cell: brickName },
    { title: "Category", text: (row) => row.category ?? "", cell: (row) => palette.tag(row.category) },
    { title: "GPU time", number: (row) => row.gpu_ns, format: duration },
    { title: "Share", number: (row) => row.gpu_ns, format: (ns) => percent(ns, run.gpuNs) },
    { title: "Its own", number: (row) => row.self_gpu_ns, format: duration },
    { title: "Host time", number: (row) => row.host_ns, format: duration },
    { title: "Calls", number: (row) => row.count },
  ], { sortedBy: 2, open: (row) => showBrick(app, row) }));
}
