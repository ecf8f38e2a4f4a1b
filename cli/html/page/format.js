// Figures as text, in the units of brickctl's own output.

export const UNKNOWN = "unknown";

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const TIME_UNITS = ["ns", "µs", "ms", "s"];

/** @param {number | null} value @param {string[]} units */
function scaled(value, units) {
  if (value === null) return UNKNOWN;
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit + 1 < units.length; ++unit) value /= 1000;
  const size = Math.abs(value);
  const digits = unit === 0 && Number.isInteger(value) ? 0 : size < 9.995 ? 2 : size < 99.95 ? 1 : 0;
  return `${value.toFixed(digits)} ${units[unit]}`;
}

/** @param {number | null} ns */
export const duration = (ns) => scaled(ns === null ? null : Math.round(ns), TIME_UNITS);

/** @param {number | null} value @param {string} unit */
export const prefixed = (value, unit) => scaled(value, ["", ..."kMGTPE"].map((prefix) => prefix + unit));

/** @param {number | null} value */
export const bytes = (value) => prefixed(value, "B");

/** @param {number | null} value */
export const count = (value) => value === null ? UNKNOWN : WHOLE.format(value);

/** @param {number} value @param {string} one */
export const counted = (value, one, many = `${one}s`) => `${count(value)} ${value === 1 ? one : many}`;

/** @param {number | null} part */
export const percent = (part, whole = 100) =>
  part === null ? UNKNOWN : `${(whole === 0 ? 0 : 100 * part / whole).toFixed(1)}%`;

/** @param {number | string | null} value */
export const figure = (value, digits = 3) =>
  typeof value === "number" ? String(Number(value.toPrecision(digits))) : value ?? UNKNOWN;

/** A time, with the digits that tell it from one `precision` later. @param {number} ns */
export function instant(ns, precision = 1, largest = ns) {
  const unit = Math.min(3, Math.floor(Math.log10(Math.max(1, Math.abs(largest))) / 3));
  const digits = Math.max(0, 3 * unit - Math.floor(Math.log10(Math.max(1, precision))));
  return `${(ns / 1000 ** unit).toFixed(digits)} ${TIME_UNITS[unit]}`;
}

/** @param {string[]} names */
export const path = (names) => names.join(" › ");

/** @param {string} text @param {number} length */
export const shorten = (text, length) => text.length > length ? `${text.slice(0, length - 1)}…` : text;

/** @param {Place} place */
export function fileAndLine({ file, line, module }) {
  const name = (file ?? module ?? "").replace(/.*\//, "");
  return file !== null && line !== null ? `${name}:${line}` : name;
}

/** @param {Place} place */
export const functionOf = (place) => place.function ?? `0x${(place.offset ?? 0).toString(16)}`;
