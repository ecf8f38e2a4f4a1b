// The view that lists the kernels.
import { filteredTable } from "brick/filter.js";
import { duration, percent } from "brick/format.js";
import { addTimes, rankColumns } from "brick/rank_columns.js";
import { kernelKey } from "brick/run.js";

/** @param {App} app */
export function kernelsView(app) {
  const { run, palette } = app;
  const rows = run.report.kernels.map((kernel, position) => ({
    kernel, position, categories: new Set(), process_ns: /** @type {number[]} */ ([]),
  }));
  const byKernel = new Map(rows.map((row) => [row.kernel, row]));
  for (const sum of run.summary.sums) {
    const kernel = run.kernel(sum);
    const row = kernel && byKernel.get(kernel.source.summary);
    row?.categories.add(sum.category);
    if (row) addTimes(row.process_ns, sum.process_ns);
  }
  const { element, fill } = filteredTable(app, "kernel", () => rows, ({ kernel, categories }) => [
    ["name", kernel.short_name], ["kind", kernel.kind], ["category", [...categories].join(", ")],
    ["whole name", run.kernels.get(kernelKey(kernel))?.demangled ?? ""], ["recorded name", kernel.name],
  ], [
    { title: "Kernel", text: ({ kernel }) => kernel.short_name },
    { title: "Kind", text: ({ kernel }) => kernel.kind, cell: ({ kernel }) => palette.tag(kernel.kind) },
    { title: "GPU time", number: ({ kernel }) => kernel.total_ns, format: duration },
    { title: "Share", number: ({ kernel }) => kernel.total_ns, format: (ns) => percent(ns, run.gpuNs) },
    { title: "Calls", number: ({ kernel }) => kernel.count },
    { title: "Median", number: ({ kernel }) => kernel.p50_ns, format: duration },
    { title: "p99", number: ({ kernel }) => kernel.p99_ns, format: duration },
    { title: "Longest", number: ({ kernel }) => kernel.max_ns, format: duration },
    ...rankColumns(run, (/** @type {typeof rows[0]} */ row) => row.process_ns),
  ], { sortedBy: 2, link: ({ position }) => app.opens(`kernel:${position}`) });
  fill();
  return element;
}
