// The flame graph view. The outermost frame is on top, and the widest child on the left.
import { html, note } from "brick/dom.js";
import { byBrick, byStack } from "brick/flame_tree.js";
import { duration, percent } from "brick/format.js";
import { showKernel } from "brick/kernel_details.js";
import { styleOf } from "brick/palette.js";

/** @typedef {import("brick/flame_tree.js").Frame} Frame */

const ROW_PIXELS = 23;
// Of the frame that is zoomed to.
const NARROWEST = 0.002;
const NARROWEST_NAMED = 0.015;

/** @param {Frame} frame */
const childrenOf = (frame) => [...frame.children.values()].sort((a, b) => b.ns - a.ns);

/** @type {Record<string, (frame: Frame, siblings: Frame[]) => Frame | null | undefined>} */
const MOVES = {
  ArrowUp: (frame) => frame.parent,
  ArrowDown: (frame, row) => childrenOf(frame).find((child) => row.includes(child)),
  ArrowLeft: (frame, row) => row.slice(0, row.indexOf(frame)).findLast((other) => depthOf(other) === depthOf(frame)),
  ArrowRight: (frame, row) => row.slice(row.indexOf(frame) + 1).find((other) => depthOf(other) === depthOf(frame)),
};

/** @param {Frame} frame @returns {number} */
const depthOf = (frame) => frame.parent ? depthOf(frame.parent) + 1 : 0;

/** @param {App} app */
export function flameView(app) {
  const { run, palette } = app;
  const graph = html("div", { class: "flame", role: "group", "aria-label": "Flame graph" });
  const status = html("p", { class: "pointed" });
  const hasStacks = run.summary.stack_times.some(({ stack }) => stack !== null);
  const by = html("select", { "aria-label": "Group by", onchange: rebuild },
    html("option", { value: "brick" }, "By brick"),
    html("option", { value: "stack", disabled: !hasStacks }, hasStacks ? "By stack" : "By stack (the run has none)"));
  const merges = html("input", { type: "checkbox", checked: true, onchange: rebuild });
  /** @type {Map<Frame, HTMLButtonElement>} */
  const buttons = new Map();

  /** @param {Frame} frame @param {number} left @param {number} width Parts of the whole width. */
  function place(frame, left, width) {
    const look = frame.kind === null ? palette.brick(frame.name) : palette.category(frame.kind);
    const text = `${frame.name}: ${duration(frame.ns)}, ${percent(frame.ns, run.gpuNs)} of GPU time`;
    const point = () => status.textContent = text;
    buttons.set(frame, html("button", {
      class: look.texture ?? null, tabindex: -1, "aria-label": text, title: text, onfocus: point, onpointerenter: point,
      style: `${styleOf(look)}; left: ${100 * left}%; width: ${100 * width}%; top: ${ROW_PIXELS * depthOf(frame)}px`,
      onclick: () => {
        if (frame.kernel) return showKernel(app, frame.kernel);
        zoomTo(frame);
        buttons.get(frame)?.focus();
      },
      onkeydown: (/** @type {KeyboardEvent} */ event) => {
        const next = MOVES[event.key]?.(frame, [...buttons.keys()]);
        if (!next) return;
        event.preventDefault();
        buttons.get(next)?.focus();
      },
    }, width >= NARROWEST_NAMED && frame.name));
  }

  /** @param {Frame} top */
  function zoomTo(top) {
    buttons.clear();
    for (let frame = top.parent; frame; frame = frame.parent) place(frame, 0, 1);
    /** @param {Frame} frame @param {number} left */
    const descend = (frame, left) => {
      place(frame, left, frame.ns / top.ns);
      for (const child of childrenOf(frame)) {
        if (child.ns >= NARROWEST * top.ns) descend(child, left);
        left += child.ns / top.ns;
      }
    };
    descend(top, 0);
    buttons.get(top)?.setAttribute("tabindex", "0");
    status.textContent = buttons.get(top)?.title ?? "";
    graph.replaceChildren(...buttons.values());
    graph.style.height = `${ROW_PIXELS * (Math.max(...[...buttons.keys()].map(depthOf)) + 1)}px`;
  }

  function rebuild() {
    merges.disabled = by.value !== "brick";
    zoomTo(by.value === "brick" ? byBrick(run, merges.checked) : byStack(run));
  }

  if (run.gpuNs === 0) return html("div", { class: "page" }, note("This run has no GPU time."));
  rebuild();
  return html("div", { class: "page wide" },
    html("div", { class: "toolbar" }, by, html("label", {}, merges, " Merge layers"),
      html("span", { class: "faint" }, "Click a frame to zoom, or a kernel for its details. The arrow keys move.")),
    status, graph, html("p", { class: "legend" }, ...run.report.kinds.map(({ name }) => palette.tag(name))));
}
