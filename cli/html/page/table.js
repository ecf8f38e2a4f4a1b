// A table that sorts by any column, and shows a page of rows at a time.
import { html, link } from "brick/dom.js";
import { count, UNKNOWN } from "brick/format.js";

/**
 * A column has `text` or `number`, and sorts by that.
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => string} [text]
 * @property {(row: Row) => Child} [cell] Shown instead of either.
 * @property {(row: Row) => number | null} [number]
 * @property {(value: number) => string} [format]
 * @property {boolean} [isFigure] It is what the events of the row's link add up to.
 */

/**
 * @template Row
 * @typedef {object} Options
 * @property {(row: Row) => Attributes | null} [link] Makes the first cell a button.
 * @property {number} [page]
 * @property {number} [sortedBy]
 * @property {[import("brick/address.js").Address, string]} [keptIn] Where its order is kept, and under which name.
 */

/** @template Row @param {Column<Row>} column @param {Row} row */
function cellOf({ text, cell, number, format = count }, row) {
  if (cell || !number) return cell ? cell(row) : text?.(row);
  const value = number(row);
  return value === null ? html("span", { class: "faint" }, UNKNOWN) : format(value);
}

/**
 * @template Row
 * @param {Row[]} rows @param {Column<Row>[]} columns
 * @param {Options<Row>} options
 */
export function table(rows, columns, { link: linkOf, page = 200, sortedBy = 1, keptIn } = {}) {
  const order = keptIn?.[0].get(keptIn[1]) ?? "";
  const kept = columns.findIndex(({ title }) => title === order.replace(/^-/, ""));
  let isAscending = kept >= 0 && !order.startsWith("-");
  if (kept >= 0) sortedBy = kept;
  let shown = page;
  const body = html("tbody");
  const more = html("p");
  const classes = columns.map((column, i) => column.number ? `number${column.isFigure ? " figure" : ""}`
    : i === 0 ? "name" : "word");
  const heads = columns.map((column, i) => html("th", { class: classes[i], scope: "col" }, html("button", {
    onclick: () => {
      isAscending = sortedBy === i ? !isAscending : !column.number;
      sortedBy = i;
      keptIn?.[0].set({ [keptIn[1]]: `${isAscending ? "" : "-"}${column.title}` });
      fill();
    },
  }, column.title)));

  /** @param {Row} row */
  function rowOf(row) {
    const attributes = linkOf?.(row);
    return html("tr", {}, ...columns.map((column, i) =>
      html("td", { class: classes[i], title: column.text?.(row) ?? null }, i === 0 && attributes
        ? html("button", { class: "link", ...attributes }, cellOf(column, row))
        : cellOf(column, row))));
  }

  function fill() {
    const { number, text } = columns[sortedBy];
    const sign = isAscending ? 1 : -1;
    // What is unknown comes last in both orders.
    const keyed = rows.map((row) => ({ row, key: number ? number(row) ?? sign * Infinity : text?.(row) ?? "" }));
    keyed.sort((a, b) => a.key < b.key ? -sign : a.key > b.key ? sign : 0);
    heads.forEach((head, i) =>
      head.setAttribute("aria-sort", i !== sortedBy ? "none" : isAscending ? "ascending" : "descending"));
    body.replaceChildren(...keyed.slice(0, shown).map(({ row }) => rowOf(row)));
    more.replaceChildren(rows.length <= shown ? "" : link(`Show more (${count(rows.length - shown)} left)`, () => {
      shown += Math.max(page, 50);
      fill();
      more.querySelector("button")?.focus({ preventScroll: true });
    }));
  }

  fill();
  return html("div", { class: "table" }, html("table", {}, html("thead", {}, html("tr", {}, ...heads)), body), more);
}
