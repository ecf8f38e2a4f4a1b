// What the side panel shows, by a key that can stand in the page's address, such as "kernel:3".
import { rowAt, splitKey } from "brick/address.js";
import { brickPanel } from "brick/bricks.js";
import { nodePanel } from "brick/dataflow.js";
import { eventPanel } from "brick/event_details.js";
import { framePanel } from "brick/flame.js";
import { kernelPanel } from "brick/kernel_details.js";
import { rangePanel, stepPanel } from "brick/selection.js";
import { HELP } from "brick/timeline_keys.js";

/** Null for a key that names nothing in this page. @param {App} app @param {string} key @returns {Child[] | null} */
export function panelOf(app, key) {
  const [type, rest] = splitKey(key);
  switch (type) {
    case "event": return eventPanel(app, key);
    case "range": return rangePanel(app, key);
    case "step": return stepPanel(app, key);
    case "kernel": return kernelPanel(app, rowAt(app.run.report.kernels, rest));
    case "brick": return brickPanel(app, rest);
    case "frame": return framePanel(app, rest);
    case "node": return nodePanel(app, rest);
    case "keys": return HELP;
    default: return null;
  }
}
