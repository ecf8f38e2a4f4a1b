// The report's bricks, with the layers apart or merged. A row is known as "apart:N" or "merged:N".
import { rowAt, splitKey } from "brick/address.js";
import { addTimes } from "brick/rank_columns.js";

/** @typedef {import("brick/run.js").Run} Run */
/** `ids` are those of its bricks among the page's.
 * @typedef {BrickRow & {key: string, name: string, ids: Set<number>, process_ns: number[]}} Row */

/** For each of the page's bricks, the GPU time inside it, by process. @param {Run} run */
function processTimes({ summary: { bricks, sums } }) {
  /** @type {number[][]} */
  const times = bricks.map(() => []);
  for (const sum of sums) addTimes(times[sum.brick], sum.process_ns);
  for (let id = bricks.length - 1; id > 0; --id) addTimes(times[bricks[id].parent], times[id]);
  return times;
}

/** @param {Run} run @param {string[]} names */
function brickAt(run, names) {
  const children = run.once("bricks by parent", () =>
    new Map(run.summary.bricks.map(({ parent, name }, id) => [`${parent} ${name}`, id])));
  return names.reduce((parent, name) => children.get(`${parent} ${name}`) ?? -1, 0);
}

/** @param {Run} run @param {"apart" | "merged"} layers */
export function brickRows(run, layers) {
  return run.once(`bricks ${layers}`, () => {
    const times = processTimes(run);
    /** @type {Map<string, Row>} */
    const rows = new Map();
    for (const brick of run.report.bricks) {
      const id = brickAt(run, brick.path);
      const path = layers === "merged" && id > 0 ? run.bricksAround(id).map((one) => one.plain_name) : brick.path;
      const row = rows.get(JSON.stringify(path)) ?? {
        key: `${layers}:${rows.size}`, name: path[path.length - 1], path, category: brick.category, ids: new Set(),
        count: 0, gpu_ns: 0, self_gpu_ns: 0, host_ns: 0, kernels: [], process_ns: [],
      };
      rows.set(JSON.stringify(path), row);
      for (const field of /** @type {const} */ (["count", "gpu_ns", "self_gpu_ns", "host_ns"])) {
        row[field] += brick[field];
      }
      row.ids.add(id);
      addTimes(row.process_ns, times[id] ?? []);
      for (const kernel of brick.kernels) {
        const same = row.kernels.find(({ index }) => index === kernel.index);
        if (same) Object.assign(same, { count: same.count + kernel.count, gpu_ns: same.gpu_ns + kernel.gpu_ns });
        else row.kernels.push({ ...kernel });
      }
    }
    return [...rows.values()];
  });
}

/** @param {Run} run @param {string} key */
export function brickRowOf(run, key) {
  const [layers, position] = splitKey(key);
  return layers === "apart" || layers === "merged" ? rowAt(brickRows(run, layers), position) : undefined;
}
