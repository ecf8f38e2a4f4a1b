// The page's frame: its tabs, the side panel and the theme. A view is built when it is first shown.
import { dataflowView } from "brick/dataflow.js";
import { html, present } from "brick/dom.js";
import { flameView } from "brick/flame.js";
import { load } from "brick/load.js";
import { Palette } from "brick/palette.js";
import { rooflineView } from "brick/roofline.js";
import { summaryView } from "brick/summary.js";
import { bricksView, kernelsView } from "brick/tables.js";
import { Timeline } from "brick/timeline.js";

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
  const main = html("main");
  const panel = html("aside", { "aria-label": "Details", tabindex: -1, hidden: true });
  /** @type {Timeline | undefined} */
  let timeline;
  /** @type {App} */
  const app = {
    run,
    palette: new Palette(run.report),
    details(...content) {
      const hadFocus = panel.contains(document.activeElement);
      panel.hidden = content.length === 0;
      panel.replaceChildren(
        html("button", { class: "close", "aria-label": "Close the details", onclick: () => app.details() }, "×"),
        ...present(content));
      panel.scrollTop = 0;
      // The next Tab goes into the panel, and not through the rest of a long table.
      if (hadFocus || document.activeElement?.closest(".table, svg")) panel.focus();
    },
    reveal: (label, ids) => openTimeline().reveal(label, ids),
    visit: (id) => openTimeline().visit(id),
  };

  const { dataflow, title } = run.summary;
  /** @type {{id: string, name: string, build: (app: App) => HTMLElement, element?: HTMLElement}[]} */
  const views = [
    { id: "summary", name: "Summary", build: summaryView },
    { id: "timeline", name: "Timeline", build: () => (timeline = new Timeline(app)).element },
    { id: "flame", name: "Flame graph", build: flameView },
    { id: "roofline", name: "Roofline", build: rooflineView },
    { id: "kernels", name: "Kernels", build: kernelsView },
    { id: "bricks", name: "Bricks", build: bricksView },
    ...dataflow ? [{ id: "dataflow", name: "Dataflow", build: () => dataflowView(app, dataflow) }] : [],
  ];
  const tabs = views.map(({ id, name }) => html("a", { href: `#${id}` }, name));
  /** @type {typeof views[0] | undefined} */
  let shown;

  function route() {
    const view = views.find(({ id }) => `#${id}` === location.hash) ?? views[0];
    if (view === shown) return;
    shown = view;
    app.details();
    view.element ??= main.appendChild(view.build(app));
    views.forEach((other, i) => {
      other.element?.toggleAttribute("hidden", other !== view);
      tabs[i].setAttribute("aria-current", other === view ? "page" : "false");
    });
    if (view.id === "timeline") timeline?.enter();
  }

  function openTimeline() {
    location.hash = "timeline";
    route();
    return /** @type {Timeline} */ (timeline);
  }

  document.title = `${title} · brick`;
  document.body.replaceChildren(
    html("header", {}, html("strong", {}, "brick"), html("nav", { "aria-label": "Views" }, ...tabs),
      html("h1", { title }, title), themeButton(() => timeline?.restyle())),
    html("div", { class: "columns" }, main, panel));
  addEventListener("hashchange", route);
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") app.details();
    if (event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "/") {
      event.preventDefault();
      (shown?.element?.querySelector("input[type=search]") ? shown.element : openTimeline().element)
        .querySelector("input")?.focus();
    } else if (shown?.id === "timeline") {
      timeline?.press(event);
    }
  });
  route();
}

try {
  start(await load());
} catch (error) {
  document.body.replaceChildren(html("p", { id: "loading", role: "alert" },
    `This page is damaged, or the browser is too old for it: ${error}`));
}
