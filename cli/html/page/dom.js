// Makes elements. A string only ever becomes a text node or an attribute, and is never parsed.

/** @typedef {Record<string, string | number | boolean | null | ((event: any) => void)>} Attributes */

/** @param {Child[]} children */
export function present(children) {
  return /** @type {(Node | string)[]} */ (children.filter(Boolean));
}

/** @template {Element} T @param {T} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value !== null && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...present(children));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag @param {Attributes} attributes @param {Child[]} children
 */
export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {keyof SVGElementTagNameMap} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Makes any element act as a button. @param {() => void} act @returns {Attributes} */
export function pressable(act) {
  return {
    role: "button", tabindex: 0, onclick: act,
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      act();
    },
  };
}

/** @param {string} text @param {() => void} act */
export function link(text, act) {
  return html("button", { class: "link", onclick: act }, text);
}

/** A sentence that was written for a terminal, with its `code` and its "us" set in type. @param {string} text */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((part, i) =>
    i % 2 === 1 ? html("code", {}, part) : part.replace(/(\d) us\b/g, "$1 µs"));
}

/** @param {string} text */
export function note(text) {
  return html("p", { class: "faint" }, ...prose(text));
}

/** Names and values. One with no value is left out. @param {[string, Child][]} pairs */
export function facts(...pairs) {
  return html("dl", {}, ...pairs.flatMap(([name, value]) =>
    value ? [html("dt", {}, name), html("dd", {}, value)] : []));
}

/** @param {string} title @param {Child[]} children */
export function section(title, ...children) {
  return html("section", { "aria-label": title }, html("h3", {}, title), ...children);
}

/** @param {string} label @param {(query: string) => void} changed Is given it in lower case. */
export function filterBox(label, changed) {
  const box = html("input", {
    type: "search", placeholder: label, "aria-label": label, spellcheck: "false",
    oninput: () => changed(box.value.trim().toLowerCase()),
  });
  return box;
}
