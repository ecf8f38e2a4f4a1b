// Makes elements. A string only ever becomes a text node or an attribute, and is never parsed.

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

/** Makes any element act as a button. @param {Attributes} attributes With an `onclick`. @returns {Attributes} */
export function pressable(attributes) {
  return {
    role: "button", tabindex: 0, ...attributes,
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      event.currentTarget?.dispatchEvent(new MouseEvent("click"));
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

/** A box whose text is in the address.
 * @param {App} app @param {string} name @param {string} label @param {(query: string) => void} changed */
export function searchBox({ address }, name, label, changed) {
  const box = html("input", {
    type: "search", placeholder: label, "aria-label": label, spellcheck: "false", value: address.get(name),
    oninput: () => {
      address.set({ [name]: box.value });
      changed(box.value);
    },
  });
  return box;
}

/** A choice that is in the address, unless it is the first.
 * @param {App} app @param {string} name @param {string} label
 * @param {[value: string, text: string][]} options @param {() => void} changed */
export function choice({ address }, name, label, options, changed) {
  const select = html("select", {
    "aria-label": label,
    onchange: () => {
      address.set({ [name]: select.selectedIndex > 0 ? select.value : null });
      changed();
    },
  }, ...options.map(([value, text]) => html("option", { value, selected: value === address.get(name) }, text)));
  return select;
}

/** @param {App} app @param {boolean} isUsual @param {() => void} changed */
export function mergeLayersBox({ address }, isUsual, changed) {
  const box = html("input", {
    type: "checkbox", checked: address.get("layers") ? address.get("layers") === "merged" : isUsual,
    onchange: () => {
      address.set({ layers: box.checked === isUsual ? null : box.checked ? "merged" : "apart" });
      changed();
    },
  });
  return { box, label: html("label", {}, box, " Merge layers") };
}
