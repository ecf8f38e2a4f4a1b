// The roofline view: each kernel's speed against its arithmetic intensity, under the GPU's limits.
import { html, note, pressable, svg } from "brick/dom.js";
import { duration, figure, percent, prefixed, UNKNOWN } from "brick/format.js";
import { table } from "brick/table.js";

const [WIDTH, HEIGHT] = [1000, 460];
const [LEFT, RIGHT, TOP, BOTTOM] = [64, WIDTH - 24, 16, HEIGHT - 46];
const MOST_POINTS = 200;
const MOST_NUMBERED = 12;

/** A logarithmic axis over whole decades. @param {number[]} values @param {number} from @param {number} to */
function axis(values, from, to) {
  const low = Math.floor(Math.log10(Math.min(...values)) - 0.1);
  const high = Math.ceil(Math.log10(Math.max(...values)) + 0.1);
  return {
    decades: Array.from({ length: high - low + 1 }, (_, i) => 10 ** (low + i)),
    at: (/** @type {number} */ value) => from + (Math.log10(value) - low) / (high - low) * (to - from),
  };
}

/** @param {number} value */
const decade = (value) => value < 1 ? figure(value) : prefixed(value, "").replace(/\.0+/, "");

/** The nearest place where a dot hides no other. It moves only down and to the right, so never above the roof.
 * @param {{x: number, y: number, radius: number}[]} placed
 * @param {number} x @param {number} y @param {number} radius */
function freePlace(placed, x, y, radius) {
  for (let distance = 0; distance < WIDTH; distance += 2) {
    for (const angle of [0, 1, 2, 3, 4].map((i) => i * Math.PI / 8)) {
      const dot = { x: x + distance * Math.cos(angle), y: y + distance * Math.sin(angle), radius };
      if (distance > 0 && (dot.x > RIGHT || dot.y > BOTTOM)) continue;
      if (placed.some((other) => Math.hypot(other.x - dot.x, other.y - dot.y) < other.radius + radius)) continue;
      placed.push(dot);
      return dot;
    }
  }
  return { x, y };
}

/**
 * @param {App} app @param {Roof | undefined} roof
 * @param {{row: Intensity, x: number, y: number}[]} points @param {(row: Intensity) => Attributes} opens
 */
function plot({ run, palette }, roof, points, opens) {
  const bandwidth = roof?.bytes_per_s ?? 1;
  const peaks = [...roof?.peaks ?? []].sort((a, b) => b.flops_per_s - a.flops_per_s);
  const ridges = peaks.map((peak) => peak.flops_per_s / bandwidth);
  const across = axis([...points.map(({ x }) => x), ...ridges.flatMap((x) => [x / 3, x * 5])], LEFT, RIGHT);
  const up = axis([...points.map(({ y }) => y), ...peaks.map((peak) => peak.flops_per_s)], BOTTOM, TOP);
  const start = Math.max(across.decades[0], up.decades[0] / bandwidth);
  let labelY = -Infinity;
  /** @type {{x: number, y: number, radius: number}[]} */
  const placed = [];
  /** @type {SVGElement[]} */
  const leaders = [];
  const dots = points.map(({ row, x, y }, i) => {
    const text = `${row.short_name}: ${prefixed(y, "FLOP/s")} at ${figure(x)} FLOP/B, ${duration(row.gpu_ns)}`;
    const radius = (i < MOST_NUMBERED ? 8 : 4) + 10 * Math.sqrt(row.gpu_ns / Math.max(1, run.gpuNs));
    const { x: cx, y: cy } = freePlace(placed, across.at(x), up.at(y), radius);
    leaders.push(svg("path", { class: "leader", d: `M${cx} ${cy}L${across.at(x)} ${up.at(y)}m-2 0h4m-2 -2v4` }));
    // The table below leads to each by keyboard.
    return svg("g", { ...pressable(opens(row)), tabindex: -1, "aria-label": text }, svg("title", {}, text),
      svg("circle", { cx, cy, r: radius, fill: palette.category(row.kind).fill }),
      i < MOST_NUMBERED && svg("text", { x: cx, y: cy + 4, class: "middle on-colour" }, String(i + 1)));
  });
  return svg("svg", { class: "plot", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "group", "aria-label": "Roofline" },
    ...across.decades.flatMap((x) => [svg("path", { class: "grid", d: `M${across.at(x)} ${TOP}V${BOTTOM}` }),
      svg("text", { x: across.at(x), y: BOTTOM + 18, class: "middle faint" }, decade(x))]),
    ...up.decades.flatMap((y) => [svg("path", { class: "grid", d: `M${LEFT} ${up.at(y)}H${RIGHT}` }),
      svg("text", { x: LEFT - 8, y: up.at(y) + 4, class: "end faint" }, decade(y))]),
    svg("text", { x: (LEFT + RIGHT) / 2, y: HEIGHT - 6, class: "middle" }, "FLOP per byte of global memory"),
    svg("text", { transform: `translate(12 ${(TOP + BOTTOM) / 2}) rotate(-90)`, class: "middle" }, "FLOP/s"),
    peaks.length > 0 && svg("path", {
      class: "roof",
      d: `M${across.at(start)} ${up.at(start * bandwidth)}L${across.at(ridges[0])} ${up.at(peaks[0].flops_per_s)}`,
    }),
    ...peaks.flatMap(({ name, flops_per_s }, i) => [
      svg("path", { class: "roof", d: `M${across.at(ridges[i])} ${up.at(flops_per_s)}H${RIGHT}` }),
      svg("text", { x: RIGHT - 4, y: labelY = Math.max(labelY + 14, up.at(flops_per_s) - 5), class: "end" },
        `${name} ${prefixed(flops_per_s, "FLOP/s")}`)]),
    ...leaders, ...dots);
}

/** @param {App} app */
export function rooflineView(app) {
  const { intensity, roofline, kernels } = app.run.report;
  const roof = roofline?.roofs[0];
  const points = intensity.map((row) => ({ row, x: row.macro_intensity ?? 0, y: row.flops_per_s ?? 0 }))
    .filter(({ x, y }) => x > 0 && y > 0).slice(0, MOST_POINTS);
  const numbers = new Map(points.slice(0, MOST_NUMBERED).map(({ row }, i) => [row, `${i + 1}. `]));
  /** @param {Intensity} row */
  const opens = (row) => app.opens(`kernel:${
    kernels.findIndex(({ name, short_name }) => name === row.name && short_name === row.short_name)}`);
  return html("div", { class: "page" },
    html("h2", {}, points.length === 0 ? "No kernel has known FLOPs and bytes"
      : roof ? `${roof.device ?? "The GPU"}, with ${prefixed(roof.bytes_per_s, "B/s")} of memory bandwidth`
        : "Speed against arithmetic intensity"),
    note(`FLOPs or bytes for ${percent(roofline?.known_percent ?? 0)} of GPU time are known. ` +
      "These figures are calculated, and not read from hardware counters."),
    ...(roofline?.hints ?? []).map(note),
    points.length > 0 && plot(app, roof, points, opens),
    points.length > 1 && note("A dot that would hide another is moved aside, and its line leads to its true place."),
    intensity.length > 0 && table(intensity, [
      { title: "Kernel", text: (row) => row.short_name, cell: (row) => (numbers.get(row) ?? "") + row.short_name },
      { title: "Kind", text: (row) => row.kind ?? "", cell: (row) => app.palette.tag(row.kind) },
      { title: "GPU time", number: (row) => row.gpu_ns, format: duration },
      { title: "FLOP/B", number: (row) => row.macro_intensity, format: figure },
      { title: "Speed", number: (row) => row.flops_per_s, format: (value) => prefixed(value, "FLOP/s") },
      { title: "Of its roof", number: (row) => row.roof_percent, format: percent },
      { title: "Bound by", text: (row) => row.bound ?? UNKNOWN },
      { title: "Basis", text: (row) => row.basis },
    ], { sortedBy: 2, page: 50, link: opens, keptIn: [app.address, "sort"] }));
}
