// The columns that put the ranks' GPU times side by side.
import { html } from "brick/dom.js";
import { duration } from "brick/format.js";

// More ranks than this get only the two extremes.
const MOST_COLUMNS = 16;

/** @param {number[]} sums By process. @param {number[]} more */
export function addTimes(sums, more) {
  more.forEach((ns, process) => sums[process] = (sums[process] ?? 0) + ns);
  return sums;
}

/**
 * @template Row
 * @param {import("brick/run.js").Run} run @param {(row: Row) => number[]} timesOf By process.
 * @returns {import("brick/table.js").Column<Row>[]}
 */
export function rankColumns({ ranks, summary: { processes } }, timesOf) {
  if (ranks.length < 2) return [];
  /** @param {Row} row @param {number} process */
  const nsOf = (row, process) => timesOf(row)[process] ?? 0;
  /** @param {Row} row @param {number} sign */
  const extreme = (row, sign) => ranks.reduce((best, i) => sign * (nsOf(row, i) - nsOf(row, best)) > 0 ? i : best);
  /** @param {string} title @param {number} sign */
  const extremeColumn = (title, sign) => ({
    title, number: (/** @type {Row} */ row) => nsOf(row, extreme(row, sign)),
    cell: (/** @type {Row} */ row) => html("span", {},
      html("span", { class: "faint" }, `${processes[extreme(row, sign)]}: `), duration(nsOf(row, extreme(row, sign)))),
  });
  /** @param {Row} row */
  const difference = (row) => nsOf(row, extreme(row, 1)) - nsOf(row, extreme(row, -1));
  return [
    { title: "Difference", number: difference, format: duration },
    ...ranks.length > MOST_COLUMNS ? [extremeColumn("Least", -1), extremeColumn("Most", 1)] : ranks.map((process) => ({
      title: processes[process], number: (/** @type {Row} */ row) => nsOf(row, process), format: duration,
    })),
  ];
}
