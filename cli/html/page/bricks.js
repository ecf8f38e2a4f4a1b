// The view that lists the bricks, and what the side panel says of one.
import { brickRowOf, brickRows } from "brick/brick_rows.js";
import { facts, html, mergeLayersBox, note, section } from "brick/dom.js";
import { filteredTable } from "brick/filter.js";
import { count, duration, path, percent } from "brick/format.js";
import { eventsLink } from "brick/links.js";
import { rankColumns } from "brick/rank_columns.js";
import { table } from "brick/table.js";

/** @param {App} app @param {string} key */
export function brickPanel(app, key) {
  const row = brickRowOf(app.run, key);
  return row ? [
    html("h2", {}, row.name),
    facts(["Path", path(row.path)], ["Merged from", row.ids.size > 1 && `${count(row.ids.size)} bricks`],
      ["Category", app.palette.tag(row.category)], ["Calls", count(row.count)], ["GPU time", duration(row.gpu_ns)],
      ["Its own", duration(row.self_gpu_ns)], ["Host time", duration(row.host_ns)]),
    eventsLink(app, `brick:${key}`, "GPU operation"), eventsLink(app, `ranges:${key}`, "time on the host"),
    row.kernels.length > 0 && section("Its own kernels", table(row.kernels, [
      { title: "Kernel", text: (kernel) => kernel.short_name },
      { title: "GPU time", number: (kernel) => kernel.gpu_ns, format: duration },
      { title: "Calls", number: (kernel) => kernel.count },
    ], { link: ({ index }) => app.opens(`kernel:${index}`) })),
  ] : null;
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
    return html("div", { class: "page" }, note("This run has no bricks. Put NVTX ranges around its work to get some."));
  }
  const merges = mergeLayersBox(app, false, () => fill());
  const { element, toolbar, fill } = filteredTable(app, "brick",
    () => brickRows(run, merges.box.checked ? "merged" : "apart"), (row) => [
      ["name", row.name], ["category", row.category ?? ""], ["inside", path(row.path.slice(0, -1))],
      ["kind of its kernels", [...new Set(row.kernels.map(({ index }) => run.report.kernels[index].kind))].join(", ")],
    ], [
      { title: "Brick", text: (row) => path(row.path), cell: brickName },
      { title: "Category", text: (row) => row.category ?? "", cell: (row) => palette.tag(row.category) },
      { title: "GPU time", number: (row) => row.gpu_ns, format: duration },
      { title: "Share", number: (row) => row.gpu_ns, format: (ns) => percent(ns, run.gpuNs) },
      { title: "Its own", number: (row) => row.self_gpu_ns, format: duration },
      { title: "Host time", number: (row) => row.host_ns, format: duration },
      { title: "Calls", number: (row) => row.count },
      ...rankColumns(run, (/** @type {import("brick/brick_rows.js").Row} */ row) => row.process_ns),
    ], { sortedBy: 2, link: ({ key }) => app.opens(`brick:${key}`) });
  toolbar.firstChild?.after(merges.label);
  fill();
  return element;
}
