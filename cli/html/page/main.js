// The page's frame: its tabs, the side panel and the theme. A view is built when it is first shown.
import { Address } from "brick/address.js";
import { bricksView } from "brick/bricks.js";
import { dataflowView } from "brick/dataflow.js";
import { html } from "brick/dom.js";
import { flameView } from "brick/flame.js";
import { gapsView } from "brick/gaps.js";
import { kernelsView } from "brick/kernels.js";
import { load } from "brick/load.js";
import { Palette } from "brick/palette.js";
import { panelOf } from "brick/panels.js";
import { rooflineView } from "brick/roofline.js";
import { SidePanel } from "brick/side_panel.js";
import { stepsView } from "brick/steps.js";
import { summaryView } from "brick/summary.js";
import { Timeline } from "brick/timeline.js";

/**
 * @typedef {object} View
 * @property {string} id
 * @property {string} name
 * @property {(app: App) => HTMLElement} build
 * @property {HTMLElement} [element]
 * @property {number} [scroll]
 */

/** @param {() => void} changed */
function themeButton(changed) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const { dataset } = document.documentElement;
  const button = html("button", { onclick: () => set(dataset.theme !== "dark") });
  /** @param {boolean} isDark */
  function set(isDark) {
    dataset.theme = isDark ? "dark" : "light";
    button.textContent = isDark ? "Light theme" : "Dark theme";
    changed();
  }
  system.addEventListener("change", () => set(system.matches));
  set(system.matches);
  return button;
}

/** @param {import("brick/run.js").Run} run */
function start(run) {
  const { dataflow, title, step_groups, critical_path } = run.summary;
  /** @type {Timeline | undefined} */
  let timeline;
  /** @type {View[]} */
  const views = [
    { id: "summary", name: "Summary", build: summaryView },
    { id: "timeline", name: "Timeline", build: () => (timeline = new Timeline(app)).element },
    ...step_groups.length > 0 || critical_path ? [{ id: "steps", name: "Steps", build: stepsView }] : [],
    { id: "gaps", name: "Gaps", build: gapsView },
    { id: "flame", name: "Flame graph", build: flameView },
    { id: "roofline", name: "Roofline", build: rooflineView },
    { id: "kernels", name: "Kernels", build: kernelsView },
    { id: "bricks", name: "Bricks", build: bricksView },
    ...dataflow ? [{ id: "dataflow", name: "Dataflow", build: () => dataflowView(app, dataflow) }] : [],
  ];
  const address = new Address(views.map(({ id }) => id));
  const main = html("main");
  const panel = new SidePanel(() => app.open(""));
  /** @type {App} */
  const app = {
    run,
    address,
    palette: new Palette(run.report),
    open(key) {
      const content = panelOf(app, key);
      address.set({ open: content && key });
      panel.show(content);
      for (const opener of main.querySelectorAll("[data-opens]")) {
        opener.setAttribute("aria-expanded", String(opener.getAttribute("data-opens") === key));
      }
    },
    opens: (key) => ({
      "data-opens": key, "aria-expanded": String(address.get("open") === key), onclick: () => app.open(key),
    }),
    jump(act) {
      address.push("timeline");
      if (shown?.id !== "timeline") route(false);
      act(/** @type {Timeline} */ (timeline));
      timeline?.canvas.focus({ preventScroll: true });
    },
  };

  const tabs = views.map(({ id, name }) => html("a", {
    href: `#${id}`,
    onclick: (/** @type {MouseEvent} */ event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      if (id !== address.view) address.push(id);
      route(false);
    },
  }, name));
  /** @type {View | undefined} */
  let shown;

  /** Shows the address's view. @param {boolean} hasChanged Whether its state is not the one that it was left in. */
  function route(hasChanged) {
    const view = views.find(({ id }) => id === address.view) ?? views[0];
    if (shown) shown.scroll = shown.element?.scrollTop;
    shown = view;
    const isNew = !view.element;
    if (hasChanged && view.id !== "timeline") view.element?.replaceWith(view.element = view.build(app));
    view.element ??= main.appendChild(view.build(app));
    views.forEach((other, i) => {
      other.element?.toggleAttribute("hidden", other !== view);
      tabs[i].setAttribute("aria-current", other === view ? "page" : "false");
    });
    view.element.scrollTop = view.scroll ?? 0;
    app.open(address.get("open"));
    if (isNew || hasChanged) view.element.querySelector("[aria-expanded=true]")?.scrollIntoView({ block: "nearest" });
    if (view.id === "timeline") timeline?.enter(hasChanged || isNew);
  }

  document.title = `${title} · brick`;
  document.body.replaceChildren(
    html("header", {}, html("strong", {}, "brick"), html("nav", { "aria-label": "Views" }, ...tabs),
      html("h1", { title }, title), themeButton(() => timeline?.restyle())),
    html("div", { class: "columns" }, main, panel.handle, panel.element));
  addEventListener("popstate", () => route(address.read()));
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") app.open("");
    const isTyping = event.target instanceof HTMLInputElement && event.target.type === "search";
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "/") {
      event.preventDefault();
      const searchBox = () => shown?.element?.querySelector("input[type=search]");
      if (!searchBox()) app.jump(() => {});
      /** @type {HTMLInputElement} */ (searchBox()).select();
    } else if (shown?.id === "timeline") {
      timeline?.press(event);
    }
  });
  route(address.read());
}

try {
  start(await load());
} catch (error) {
  document.body.replaceChildren(html("p", { id: "loading", role: "alert" },
    `This page is damaged, or the browser is too old for it: ${error}`));
}
