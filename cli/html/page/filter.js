// A view that is one table, with a filter. A row must have every word, each in any of its fields.
import { html, searchBox } from "brick/dom.js";
import { counted } from "brick/format.js";
import { table } from "brick/table.js";

/** @typedef {[name: string, text: string][]} Fields */

// Characters on each side of a word that was found.
const CONTEXT = 14;

/** @param {string} query */
export const wordsOf = (query) => query.toLowerCase().split(/\s+/).filter(Boolean);

/** @param {Fields} fields @param {string} word */
export const fieldWith = (fields, word) => fields.find(([, text]) => text.toLowerCase().includes(word));

/** Where each word is: "kind: matmul". @param {Fields} fields @param {string[]} words */
function reasons(fields, words) {
  return html("span", {}, ...words.flatMap((word, i) => {
    const [name, text] = fieldWith(fields, word) ?? ["", ""];
    const start = text.toLowerCase().indexOf(word);
    const end = start + word.length;
    return [html("span", { class: "faint" }, `${i > 0 ? " · " : ""}${name}: `),
      (start > CONTEXT ? "…" : "") + text.slice(Math.max(0, start - CONTEXT), start),
      html("mark", {}, text.slice(start, end)),
      text.slice(end, end + CONTEXT) + (end + CONTEXT < text.length ? "…" : "")];
  }));
}

/**
 * @template Row
 * @param {App} app @param {string} noun @param {() => Row[]} rows @param {(row: Row) => Fields} fieldsOf
 * @param {import("brick/table.js").Column<Row>[]} columns @param {import("brick/table.js").Options<Row>} options
 */
export function filteredTable(app, noun, rows, fieldsOf, columns, options) {
  const holder = html("div");
  const status = html("span", { class: "faint", role: "status" });
  const box = searchBox(app, "filter", `Filter ${noun}s`, fill);
  const toolbar = html("div", { class: "toolbar" }, box, status);
  function fill() {
    const words = wordsOf(box.value);
    const found = rows().filter((row) => words.every((word) => fieldWith(fieldsOf(row), word)));
    status.textContent = counted(found.length, noun);
    const why = { title: "Matched", cell: (/** @type {Row} */ row) => reasons(fieldsOf(row), words) };
    holder.replaceChildren(table(found, words.length > 0 ? [...columns, why] : columns,
      { ...options, keptIn: [app.address, "sort"] }));
  }
  return { element: html("div", { class: "page wide" }, toolbar, holder), toolbar, fill };
}
