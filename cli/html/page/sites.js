// The lines of the program that findings and idle time belong to.
import { html, section } from "brick/dom.js";
import { duration, percent } from "brick/format.js";
import { table } from "brick/table.js";

const NAMED_SITES = 3;

// As in collector/analysis/summary/rows/site_sums.cc.
/** @type {Record<string, string>} */
const STATES = {
  cuda: "in CUDA calls",
  running: "running",
  gc: "collecting garbage",
  gil: "waiting for the GIL",
  lock: "waiting for a lock",
  io: "waiting for I/O",
  sleep: "sleeping",
  mpi: "in MPI",
  no_core: "waiting for a core",
  worker: "waiting for a worker thread",
};

/** Without a C++ function's parameters. @param {string} name @returns {string} */
function plainFunction(name) {
  const shorter = name.replace(/(?<!operator)\((?!anonymous)[^()]*\)( const)?/, "");
  return shorter === name ? name.replace(/^void /, "") : plainFunction(shorter);
}

/** "train.py:42 in step". @param {Site} site */
export function siteLabel(site) {
  const place = site.file && site.file.slice(site.file.lastIndexOf("/") + 1) + (site.line ? `:${site.line}` : "");
  return (site.is_next_launch ? "on the way to " : "") +
    [place, plainFunction(site.function ?? "")].filter(Boolean).join(" in ");
}

/** A stack's line of the user's code, with its text.
 * @param {import("brick/run.js").Run} run @param {Subject} subject */
export function lineOf(run, { stack, is_next_launch }) {
  const site = run.site(stack);
  return site && html("span", { title: site.file }, `${siteLabel({ ...site, is_next_launch })} `,
    site.source && html("code", {}, site.source));
}

/** @param {Finding} finding */
export function siteLines({ sites }) {
  return sites.slice(0, NAMED_SITES).map((site) => html("p", { class: "site", title: site.file },
    `${siteLabel(site)} (${percent(site.percent ?? 0, 100)}) `, site.source && html("code", {}, site.source)));
}

/** @param {App} app */
export function hostSitesTable({ address, run: { report: { steady, host_sites, idle } } }) {
  const sites = steady?.host_sites ?? host_sites;
  const total = steady?.idle_ns ?? idle.reduce((sum, { ns }) => sum + ns, 0);
  return sites.length > 0 && section(`Where the host was while the GPU waited${steady ? " in the steady steps" : ""}`,
    table(sites, [
      { title: "Line", text: siteLabel },
      { title: "Source", text: (site) => site.source ?? "" },
      { title: "Mostly", text: (site) => STATES[site.states[0]?.name] ?? "" },
      { title: "Idle", number: (site) => site.idle_ns, format: duration },
      { title: "Share", number: (site) => site.idle_ns, format: (ns) => percent(ns, total) },
    ], { page: 8, sortedBy: 3, keptIn: [address, "lines"] }));
}
