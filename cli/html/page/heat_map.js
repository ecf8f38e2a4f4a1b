// Each rank's GPU time in each step, as a colour.
import { choice, html, section } from "brick/dom.js";
import { duration } from "brick/format.js";
import { goToStep, nameOfGroup } from "brick/steps.js";

// In pixels.
const USUAL_HEIGHT = 420;
const ROW_HEIGHTS = [1, 22];
const LABEL_HEIGHT = 18;
const COLOUR = [214, 84, 30];
// Of the lowest cell, so that it shows on both themes.
const LEAST_OPACITY = 0.06;
// The scale spans at least this share of the highest time, so that noise does not look like a difference.
const LEAST_SPREAD = 0.1;

/** @param {App} app @param {StepGroup[]} groups */
export function heatMap(app, groups) {
  const { ranks, summary: { processes } } = app.run;
  const rowHeight = Math.max(ROW_HEIGHTS[0], Math.min(ROW_HEIGHTS[1], Math.floor(USUAL_HEIGHT / ranks.length)));
  const what = choice(app, "heat", "Colour by",
    [["work", "GPU work without collectives"], ["communication", "Collectives, with their waiting"]], paint);
  const scale = html("span", { class: "tag" });
  const status = html("p", { class: "faint", role: "status" });
  /** @param {StepGroup} group @param {number} process */
  const nsOf = (group, process) =>
    (what.value === "work" ? group.work_ns : group.communication_ns)[process] / group.count;
  /** @param {StepGroup} group @param {number} process */
  const describe = (group, process) => `${processes[process]} · ${nameOfGroup(group)}: ${
    duration(nsOf(group, process))}${group.count > 1 ? " a step" : ""}`;
  /** @param {MouseEvent} event @returns {[StepGroup, number]} */
  const cellAt = ({ offsetX, offsetY }) => {
    /** @template Row @param {Row[]} rows @param {number} part */
    const at = (rows, part) => rows[Math.max(0, Math.min(rows.length - 1, Math.floor(part * rows.length)))];
    return [at(groups, offsetX / canvas.clientWidth), at(ranks, offsetY / canvas.clientHeight)];
  };
  const canvas = html("canvas", {
    width: groups.length, height: ranks.length, style: `height: ${rowHeight * ranks.length}px`, role: "img",
    onpointermove: (/** @type {MouseEvent} */ event) => status.textContent = describe(...cellAt(event)),
    onclick: (/** @type {MouseEvent} */ event) => goToStep(app, cellAt(event)[0].longest_index),
  });

  function paint() {
    const steady = groups.filter((group) => !group.is_warm_up);
    const cells = (steady.length > 0 ? steady : groups).flatMap((group) =>
      ranks.map((process) => ({ group, process, ns: nsOf(group, process) })));
    const most = cells.reduce((a, b) => b.ns > a.ns ? b : a);
    const least = cells.reduce((ns, cell) => Math.min(ns, cell.ns), most.ns * (1 - LEAST_SPREAD));
    const image = new ImageData(groups.length, ranks.length);
    ranks.forEach((process, y) => groups.forEach((group, x) => {
      const heat = Math.max(0, Math.min(1, (nsOf(group, process) - least) / Math.max(1, most.ns - least)));
      image.data.set([...COLOUR, 255 * (LEAST_OPACITY + (1 - LEAST_OPACITY) * heat)], 4 * (y * groups.length + x));
    }));
    canvas.getContext("2d")?.putImageData(image, 0, 0);
    canvas.ariaLabel = status.textContent = `The most: ${describe(most.group, most.process)}`;
    scale.replaceChildren(duration(least), html("span", {
      class: "scale", style: `background: linear-gradient(90deg, rgba(${COLOUR}, ${LEAST_OPACITY}), rgb(${COLOUR}))`,
    }), duration(most.ns));
  }

  paint();
  const every = Math.ceil(LABEL_HEIGHT / rowHeight);
  return section("Ranks by step", html("div", { class: "toolbar" }, what, scale),
    html("div", { class: "heat" }, html("div", { class: "faint" }, ...ranks.map((process, i) => i % every === 0 &&
      html("div", { style: `height: ${every * rowHeight}px` }, processes[process]))), canvas),
    status);
}
