// A table that sorts by any column, and shows a page of rows at a time.
import { html, link } from "brick/dom.js";
import { count, UNKNOWN } from "brick/format.js";

/**
 * A column has `text` or `number`, and sorts by that.
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => string} [text]
 * @property {(row: Row) => Child} [cell] Shown instead of the text.
 * @property {(row: Row) => number | null} [number]
 * @property {(value: number) => string} [format]
 */

/** @template Row @param {Column<Row>} column @param {Row} row */
function cellOf({ text, cell, number, format = count }, row) {
  if (!number) return cell ? cell(row) : text?.(row);
  const value = number(row);
  return value === null ? html("span", { class: "faint" }, UNKNOWN) : format(value);
}

/**
 * @template Row
 * @param {Row[]} rows @param {Column<Row>[]} columns
 * @param {{open?: (row: Row) => void, page?: number, sortedBy?: number}} options
 */
export function table(rows, columns, { open, page = 200, sortedBy = 1 } = {}) {
  let isAscending = false;
  let shown = page;
  const body = html("tbody");
  const more = html("p");
  const classes = columns.map((column, i) => column.number ? "number" : i === 0 ? "name" : "word");
  const heads = columns.map((column, i) => html("th", { class: classes[i], scope: "col" }, html("button", {
    onclick: () => {
      isAscending = sortedBy === i ? !isAscending : !column.number;
      sortedBy = i;
      fill();
    },
  }, column.title)));

  function fill() {
    const { number, text } = columns[sortedBy];
    const sign = isAscending ? 1 : -1;
    // What is unknown comes last in both orders.
    const keyed = rows.map((row) => ({ row, key: number ? number(row) ?? sign * Infinity : text?.(row) ?? "" }));
    keyed.sort((a, b) => a.key < b.key ? -sign : a.key > b.key ? sign : 0);
    heads.forEach((head, i) =>
      head.setAttribute("aria-sort", i !== sortedBy ? "none" : isAscending ? "ascending" : "descending"));
    body.replaceChildren(...keyed.slice(0, shown).map(({ row }) => html("tr", {}, ...columns.map((column, i) =>
      html("td", { class: classes[i], title: i === 0 ? column.text?.(row) ?? null : null },
        i === 0 && open
          ? html("button", { class: "link", onclick: () => open(row) }, cellOf(column, row))
          : cellOf(column, row))))));
    more.replaceChildren(rows.length <= shown ? "" : link(`Show more (${count(rows.length - shown)} left)`, () => {
      shown += Math.max(page, 50);
      fill();
      more.querySelector("button")?.focus({ preventScroll: true });
    }));
  }

  fill();
  return html("div", { class: "table" }, html("table", {}, html("thead", {}, html("tr", {}, ...heads)), body), more);
}
