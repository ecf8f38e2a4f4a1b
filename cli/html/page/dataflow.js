// The dataflow view. A step's work goes down the page in order of launch, with the edges inside the
// step on its left, and its inputs and outputs on its right.
import { rowAt } from "brick/address.js";
import { facts, html, link, note, pressable, prose, searchBox, section, svg } from "brick/dom.js";
import { fieldWith, wordsOf } from "brick/filter.js";
import { bytes, count, counted, duration, path, shorten } from "brick/format.js";
import { eventsLink } from "brick/links.js";
import { table } from "brick/table.js";

const [ROW, BOX_HEIGHT, BOX_WIDTH, LANE, SIDE_WIDTH] = [58, 38, 340, 12, 420];
const MOST_LANES = 24;
const PAGE = 300;

/** @param {FlowNode} node */
const isOutside = ({ type }) => type === "input" || type === "output";

/** @param {FlowEdge} edge */
const sizeOf = (edge) => `${edge.basis === "exact" || edge.bytes === null ? "" : "up to "}${bytes(edge.bytes)}`;

/** @param {FlowEdge[]} edges */
function labelOf(edges) {
  const text = edges.slice(0, 2).map((edge) => `${shorten(edge.name ?? edge.buffer, 18)} (${sizeOf(edge)})`).join(", ");
  return edges.length > 2 ? `${text} and ${edges.length - 2} more` : text;
}

/** @param {FlowNode} node */
const numbered = (node) => isOutside(node) ? `${node.outside ?? node.type} (not drawn)` : `${node.id}. ${node.name}`;

/** @param {App} app @param {string} position */
export function nodePanel(app, position) {
  const { nodes = [], edges: allEdges = [] } = app.run.summary.dataflow ?? {};
  const node = rowAt(nodes, position);
  if (!node) return null;
  /** @param {string} title @param {"from" | "to"} own @param {"from" | "to"} other */
  const edgeTable = (title, own, other) => {
    const edges = allEdges.filter((edge) => edge[own] === node.id);
    return edges.length > 0 && section(title, table(edges, [
      {
        title: other === "from" ? "From" : "To", text: (edge) => numbered(nodes[edge[other]]),
        cell: (edge) => html("span", {}, numbered(nodes[edge[other]]),
          html("small", { class: "faint" }, path(nodes[edge[other]].path.slice(-2)))),
      },
      { title: "Bytes", number: (edge) => edge.bytes, format: bytes },
      { title: "Buffer", text: (edge) => shorten(edge.name ?? edge.buffer, 12) },
      { title: "Basis", text: (edge) => edge.basis },
    ], { link: (edge) => isOutside(nodes[edge[other]]) ? null : goesTo(app, edge[other]) }));
  };
  return [
    html("h2", {}, numbered(node)),
    facts(["Brick", path(node.path)], ["GPU time", duration(node.gpu_ns)], ["In place", node.in_place && "yes"],
      ["Inexact", node.reason]),
    eventsLink(app, `node:${node.id}`, "launch"),
    edgeTable("Reads", "to", "from"), edgeTable("Is read by", "from", "to"),
  ];
}

/** Opens a node, and brings its box into sight. @param {App} app @param {number} id @returns {Attributes} */
function goesTo(app, id) {
  return {
    onclick: () => {
      app.address.push("dataflow");
      app.open(`node:${id}`);
      document.querySelector(".graph [aria-expanded=true]")?.scrollIntoView({ block: "center" });
    },
  };
}

/** @param {App} app @param {Dataflow["findings"][0]} finding */
function advice(app, { text, chains: [{ nodes }] }) {
  return html("li", {}, ...prose(text), " ", html("button", { class: "link", ...goesTo(app, nodes[0]) },
    `Go to node ${nodes[0]}`));
}

/** Gives each edge that skips a row the innermost lane that is free. @param {{from: number, to: number}[]} spans */
function lanesFor(spans) {
  /** @type {Set<number>[]} */
  const taken = [];
  return new Map([...spans].sort((a, b) => (a.to - a.from) - (b.to - b.from)).map((span) => {
    const rows = Array.from({ length: span.to - span.from }, (_, i) => span.from + i);
    let lane = 0;
    while (lane < MOST_LANES - 1 && rows.some((row) => taken[lane]?.has(row))) ++lane;
    for (const row of rows) (taken[lane] ??= new Set()).add(row);
    return [span, lane];
  }));
}

/** @param {App} app @param {Dataflow} graph @param {FlowNode[]} nodes */
function draw(app, graph, nodes) {
  const rows = new Map(nodes.map(({ id }, row) => [id, row]));
  const kinds = new Map(app.run.report.kernels.map((kernel) => [kernel.short_name, kernel.kind]));
  const sides = nodes.map(() => ({ reads: /** @type {FlowEdge[]} */ ([]), writes: /** @type {FlowEdge[]} */ ([]) }));
  /** @type {Map<string, {from: number, to: number, edges: FlowEdge[]}>} */
  const pairs = new Map();
  for (const edge of graph.edges) {
    const [from, to] = [rows.get(edge.from), rows.get(edge.to)];
    if (from !== undefined && to !== undefined) {
      const pair = pairs.get(`${from} ${to}`) ?? { from, to, edges: [] };
      pairs.set(`${from} ${to}`, pair);
      pair.edges.push(edge);
    } else if (to !== undefined) {
      sides[to].reads.push(edge);
    } else if (from !== undefined) {
      sides[from].writes.push(edge);
    }
  }
  const lanes = lanesFor([...pairs.values()].filter(({ from, to }) => to > from + 1));
  const left = LANE * ([...lanes.values()].reduce((a, b) => Math.max(a, b), 0) + 3);

  const wires = [...pairs.values()].map((pair) => {
    const { from, to, edges } = pair;
    const lane = lanes.get(pair);
    const { basis } = edges.find((edge) => edge.basis === "exact") ?? edges[0];
    const [x, y0, y1] = [left - LANE * ((lane ?? 0) + 2), ROW * from + BOX_HEIGHT - 9, ROW * to + 11];
    const d = lane === undefined ? `M${left + 24} ${ROW * from + BOX_HEIGHT}V${ROW * to - 1}`
      : `M${left} ${y0}H${x + 6}q-6 0 -6 6V${y1 - 6}q0 6 6 6H${left - 1}`;
    return svg("g", {}, svg("title", {}, `${nodes[from].name} → ${nodes[to].name}: ${labelOf(edges)}`),
      svg("path", { class: `wire ${basis}`, d, "marker-end": basis === "uncertain" ? null : "url(#arrow)" }),
      lane === undefined && svg("text", { class: "faint small", x: left + 34, y: ROW * to - 6 }, labelOf(edges)));
  });
  const boxes = nodes.map((node, row) => {
    const { fill } = app.palette.category(node.type === "kernel" ? kinds.get(node.name) ?? null : "transfer");
    const { reads, writes } = sides[row];
    return svg("g", { transform: `translate(${left} ${ROW * row})` },
      svg("g", { ...pressable(app.opens(`node:${node.id}`)), "aria-label": numbered(node) },
        svg("title", {}, node.name),
        svg("rect", { width: BOX_WIDTH, height: BOX_HEIGHT, rx: 5, fill }),
        svg("text", { class: "on-colour bold", x: 10, y: 16 }, shorten(numbered(node), 32)),
        svg("text", { class: "on-colour end", x: BOX_WIDTH - 10, y: 16 }, duration(node.gpu_ns)),
        svg("text", { class: "on-colour small", x: 10, y: 31 }, shorten(path(node.path.slice(-2)), 50))),
      reads.length > 0 && svg("text", { class: "faint small", x: BOX_WIDTH + 8, y: 15 }, `← ${labelOf(reads)}`),
      writes.length > 0 && svg("text", { class: "faint small", x: BOX_WIDTH + 8, y: 31 }, `→ ${labelOf(writes)}`));
  });
  return svg("svg", {
    class: "graph", width: left + BOX_WIDTH + SIDE_WIDTH, height: ROW * nodes.length,
    role: "group", "aria-label": "Dataflow",
  }, svg("marker", { id: "arrow", refX: 6, refY: 3, markerWidth: 6, markerHeight: 6, orient: "auto" },
    svg("path", { class: "faint", d: "M0 0L6 3L0 6z" })), ...wires, ...boxes);
}

/** @param {App} app @param {Dataflow} graph */
export function dataflowView(app, graph) {
  const work = graph.nodes.filter((node) => !isOutside(node));
  const holder = html("div");
  /** @param {string} query */
  function fill(query, most = PAGE) {
    const nodes = work.filter((node) =>
      wordsOf(query).every((word) => fieldWith([["path", path([...node.path, numbered(node)])]], word)));
    holder.replaceChildren(nodes.length === 0 ? note("Nothing has that name.") : draw(app, graph, nodes.slice(0, most)),
      nodes.length <= most ? "" : html("p", {}, link(`Show more (${count(nodes.length - most)} left)`,
        () => fill(query, most + PAGE))));
  }
  fill(app.address.get("filter"));
  return html("div", { class: "page" },
    html("h2", {}, `${graph.step === null ? "The whole run" : `Step ${graph.step}`}: ${
      counted(work.length, "kernel or copy", "kernels and copies")}`),
    note("An edge leads from the writer of some bytes to a reader. It is solid if exact, dashed if its bytes are " +
      "a bound, and dotted if uncertain. On the right is what comes from (←) or goes to (→) anything not drawn."),
    ...graph.warnings.map((text) => html("p", { class: "warning" }, ...prose(text))),
    graph.findings.length > 0 && html("ul", {}, ...graph.findings.map((finding) => advice(app, finding))),
    html("div", { class: "toolbar" }, searchBox(app, "filter", "Filter by brick or kernel", fill)), holder);
}
