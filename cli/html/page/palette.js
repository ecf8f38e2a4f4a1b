// Colours. The categories have Paul Tol's "light" scheme, which is made for colour-blind readers and
// black labels, with a purple for its second olive. Copies, syncs and idle time also have a texture.
import { html } from "brick/dom.js";
import { isSync, isWork } from "brick/run.js";

/** @typedef {{fill: string, ink: string, texture?: "stripes" | "dots"}} Look A colour, or a variable of the style. */

const SCHEME = ["#77aadd", "#ee8866", "#eedd88", "#44bb99", "#ffaabb", "#99ddff", "#bbcc33", "#b86fa8"];
const BLACK = "#14171c";
const GREY = { fill: "#b9bec6", ink: BLACK };

/** @type {Record<string, Look>} */
export const LOOKS = {
  "transfer": { fill: "#c3b1e8", ink: BLACK, texture: "stripes" },
  "sync": { fill: "--sync", ink: "--ink", texture: "stripes" },
  "implicit sync": { fill: "--sync", ink: "--ink", texture: "dots" },
  "idle": { fill: "--idle", ink: "--ink", texture: "stripes" },
  // A collective, before the last rank has arrived.
  "waiting": { fill: "#e6e0d4", ink: BLACK, texture: "dots" },
  "call": { fill: "--call", ink: "--ink" },
  "memory": { fill: "--memory", ink: "--ink" },
  "marker": { fill: "--marker", ink: "--ink" },
  "note": { fill: "--faint", ink: "--ink" },
};
/** What a GPU waits for, and what the critical path runs through. @type {Map<string | null, Look>} */
const CAUSES = new Map([
  ["kernel", { fill: "--accent", ink: "--paper" }], ["collective", { fill: "#ee8866", ink: BLACK, texture: "dots" }],
  ["copy", LOOKS.transfer], ["sync", LOOKS.sync], ["launch", LOOKS.call], ["call", LOOKS.call],
  ["allocation", LOOKS.memory], ["jit", { fill: "--warning", ink: "--ink" }],
  ["range", { fill: "--brick-2", ink: "--ink" }], ["host", { fill: "--brick-2", ink: "--ink" }],
  ["untraced", { fill: "--brick-1", ink: "--ink" }],
]);
/** @type {Look[]} */
const BRICKS = [0, 1, 2, 3].map((shade) => ({ fill: `--brick-${shade}`, ink: "--ink" }));

/** @param {string} colour */
const inCss = (colour) => colour.startsWith("--") ? `var(${colour})` : colour;

/** @param {Look} look */
export const styleOf = (look) => `background-color: ${inCss(look.fill)}; color: ${inCss(look.ink)}`;

/** @param {Look} look */
export const swatch = (look) => html("span", { class: `swatch ${look.texture ?? ""}`, style: styleOf(look) });

export class Palette {
  /** The categories with the most time get a colour each, and the rest are grey. @param {RunReport} report */
  constructor(report) {
    const names = new Set([...report.categories, ...report.kinds].map(({ name }) => name));
    names.delete("transfer");
    names.delete("other");
    /** @type {Map<string | null, Look>} */
    this.looks = new Map([...names].slice(0, SCHEME.length).map((name, i) => [name, { fill: SCHEME[i], ink: BLACK }]));
    this.looks.set("transfer", LOOKS.transfer);
  }

  /** @param {string | null} name A category or a kind. @returns {Look} */
  category(name) {
    return this.looks.get(name) ?? GREY;
  }

  /** @param {string | null} name */
  tag(name) {
    return name && html("span", { class: "tag" }, swatch(this.category(name)), name);
  }

  /** @param {string} name */
  brick(name) {
    let hash = 0;
    for (let i = 0; i < name.length; ++i) hash = (hash * 31 + name.charCodeAt(i)) % 65521;
    return BRICKS[hash % BRICKS.length];
  }

  /** @param {Subject} subject */
  subject(subject) {
    if (isWork(subject)) return this.category(subject.category);
    if (subject.cause !== null) return CAUSES.get(subject.cause) ?? LOOKS.idle;
    if (subject.type.endsWith("brick")) return this.brick(subject.name);
    return LOOKS[subject.type] ?? (isSync(subject) ? LOOKS.sync : LOOKS.note);
  }
}
