// The panel beside the view: its width, and where the focus goes when it opens and closes.
import { html, present } from "brick/dom.js";

// In pixels.
const USUAL_WIDTH = 400;
const LEAST_WIDTH = 260;
const KEY_STRIDE = 40;

export class SidePanel {
  /** @param {() => void} close */
  constructor(close) {
    this.width = USUAL_WIDTH;
    /** @type {Element | null} */
    this.opener = null;
    this.closer = html("button", { class: "close", "aria-label": "Close the details", onclick: close }, "×");
    this.element = html("aside", { "aria-label": "Details", tabindex: -1, hidden: true });
    this.handle = html("div", {
      class: "handle", role: "separator", "aria-orientation": "vertical", "aria-label": "Width of the details",
      tabindex: 0, hidden: true,
      onpointerdown: (/** @type {PointerEvent} */ event) => {
        event.preventDefault();
        this.handle.setPointerCapture(event.pointerId);
      },
      onpointermove: (/** @type {PointerEvent} */ event) => {
        if (this.handle.hasPointerCapture(event.pointerId)) this.#resize(innerWidth - event.clientX);
      },
      onkeydown: (/** @type {KeyboardEvent} */ { key }) => {
        if (key === "ArrowLeft") this.#resize(this.width + KEY_STRIDE);
        if (key === "ArrowRight") this.#resize(this.width - KEY_STRIDE);
      },
    });
    this.#resize(USUAL_WIDTH);
  }

  /** @param {number} width */
  #resize(width) {
    this.width = Math.round(Math.max(LEAST_WIDTH, Math.min(innerWidth - LEAST_WIDTH, width)));
    this.element.style.setProperty("--width", `${this.width}px`);
    this.handle.setAttribute("aria-valuenow", String(this.width));
  }

  /** With no content, it closes. @param {Child[] | null} content */
  show(content) {
    const { element, handle } = this;
    const focused = document.activeElement;
    const hadFocus = element.contains(focused) || focused === handle;
    if (content && !hadFocus) this.opener = focused;
    element.hidden = handle.hidden = !content;
    element.replaceChildren(this.closer, ...present(content ?? []));
    element.scrollTop = 0;
    // The next Tab goes into the panel, and not through the rest of a long table.
    if (content && (hadFocus || focused?.closest(".table, svg"))) element.focus();
    if (!content && hadFocus) this.#returnFocus();
  }

  #returnFocus() {
    const others = document.querySelectorAll("main > :not([hidden]) :is([aria-expanded=true], canvas[tabindex])");
    for (const element of [this.opener, ...others]) {
      if (element instanceof HTMLElement || element instanceof SVGElement) element.focus();
      if (element !== document.body && element === document.activeElement) return;
    }
  }
}
