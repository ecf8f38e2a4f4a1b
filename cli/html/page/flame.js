// The flame graph view. The outermost frame is on top, and the widest child on the left.
import { choice, facts, html, mergeLayersBox, note } from "brick/dom.js";
import { frameOf, treeOf } from "brick/flame_tree.js";
import { duration, path, percent } from "brick/format.js";
import { kernelSections } from "brick/kernel_details.js";
import { eventsLink } from "brick/links.js";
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

/** @param {Frame} frame @returns {string[]} */
const namesAround = ({ parent }) => parent?.parent ? [...namesAround(parent), parent.name] : [];

/** @param {App} app @param {Frame} frame */
const linkOfFrame = (app, frame) =>
  eventsLink(app, `frame:${frame.key}`, frame.isOfTheHost ? "idle time" : "GPU operation");

/** @param {App} app @param {Frame} frame */
function lookOf({ run: { summary }, palette }, { name, parts, isOfTheHost }) {
  if (parts.length === 0) return palette.brick(name);
  return isOfTheHost ? palette.subject(summary.subjects[summary.waits[parts[0]].subject])
    : palette.category(summary.sums[parts[0]].kind);
}

/** @param {App} app @param {string} key */
export function framePanel(app, key) {
  const frame = frameOf(app.run, key);
  if (!frame) return null;
  const sum = frame.isOfTheHost ? undefined : app.run.summary.sums[frame.parts[0]];
  const kernel = sum && app.run.kernel(sum);
  return [
    html("h2", {}, frame.name),
    facts(["In this frame", `${duration(frame.ns)} (${percent(frame.ns, frame.all[0].ns)})`],
      ["Inside", path(namesAround(frame))]),
    linkOfFrame(app, frame), ...kernel ? kernelSections(app, kernel.source.summary) : [],
  ];
}

/** @param {App} app */
export function flameView(app) {
  const { run, palette, address } = app;
  const { sums, stacks, judged, extent } = run.summary;
  const graph = html("div", { class: "flame", role: "group", "aria-label": "Flame graph" });
  const status = html("p", { class: "pointed" });
  const [zoomed, legend] = [html("div"), html("p", { class: "legend" })];
  const of = choice(app, "of", "Time", [["gpu", "GPU work"], ["host", "The host while the GPU waited"]], rebuild);
  const by = choice(app, "by", "Group by", [["brick", "By brick"], ["stack", "By stack"]], rebuild);
  if (stacks.length === 0) Object.assign(by.options[1], { disabled: true, text: "By stack (the run has none)" });
  const merges = mergeLayersBox(app, true, rebuild);
  /** @type {Map<Frame, HTMLButtonElement>} */
  const buttons = new Map();

  /** @param {Frame} frame @param {number} left @param {number} width Parts of the whole width. */
  function place(frame, left, width) {
    const look = lookOf(app, frame);
    const text = `${frame.name}: ${duration(frame.ns)}, ${percent(frame.ns, frame.all[0].ns)} of ${
      frame.isOfTheHost ? `the idle time in ${judged}` : `GPU time in ${extent}`}`;
    const point = () => status.textContent = text;
    buttons.set(frame, html("button", {
      class: look.texture ?? null, tabindex: -1, "aria-label": text, title: text, onfocus: point, onpointerenter: point,
      style: `${styleOf(look)}; left: ${100 * left}%; width: ${100 * width}%; top: ${ROW_PIXELS * depthOf(frame)}px`,
      onclick: () => {
        address.push("flame");
        zoomTo(frame);
        buttons.get(frame)?.focus();
      },
      ...frame.parts.length > 0 ? app.opens(`frame:${frame.key}`) : {},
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
    address.set({ zoom: top.parent && top.key });
    zoomed.replaceChildren(linkOfFrame(app, top) ?? "");
    buttons.clear();
    for (let frame = top.parent; frame; frame = frame.parent) place(frame, 0, 1);
    /** @param {Frame} frame @param {number} left */
    const descend = (frame, left) => {
      place(frame, left, frame.ns / top.ns || 0);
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
    merges.box.disabled = by.value !== "brick";
    const tree = (of.value === "host" ? "host-" : "") +
      (by.value === "stack" ? "stack" : merges.box.checked ? "merged" : "apart");
    const kept = frameOf(run, address.get("zoom"));
    zoomTo(kept?.tree === tree ? kept : treeOf(run, tree));
    legend.replaceChildren(...of.value === "host" ? [] : run.report.kinds.map(({ name }) => palette.tag(name) || ""));
  }

  if (sums.length === 0) return html("div", { class: "page" }, note("This run has no GPU time."));
  rebuild();
  return html("div", { class: "page wide" },
    html("div", { class: "toolbar" }, of, by, merges.label,
      html("span", { class: "faint" }, "Click a frame to zoom, or a leaf for its details. The arrow keys move.")),
    status, graph, zoomed, legend);
}
