// Measures the explorer's page on a million events, and the memory that the exports take.
import assert from "node:assert/strict";
import { statSync } from "node:fs";

import { BRICKCTL, DECODE, launch, Sandbox } from "../browser/sandbox.js";

const ROUNDS = 5;
const FRAMES = 200;
// The example has about a million events with these.
const [TOKENS, LAYERS] = [1000, 32];

const show = (what, figure, target = "") =>
  console.log(`${what.padEnd(62)}${figure.padStart(14)}   ${target}`.trimEnd());
const percentile = (values, part) => values.sort((a, b) => a - b)[Math.floor(part * (values.length - 1))];

/** Returns the number of its ranges, calls and pieces of work. */
function record(box, file, tokens) {
  box.brickctl("run", "--on-full=wait", "--output", file, "--", DECODE, "--tokens", tokens, "--layers", LAYERS);
  const { totals, calls, quality } = box.json("report", file);
  assert.ok(quality.complete && quality.dropped === 0, "the run is not whole");
  return calls.reduce((sum, { count }) => sum + count, totals.kernel_count + totals.memcpy_count + totals.range_count);
}

function measured(box, ...words) {
  const [seconds, kib] = box.run("time", "-f", "%e %M", BRICKCTL, ...words).stderr.trim().split(" ").map(Number);
  return `${seconds.toFixed(1)} s, ${(kib * 1024 / 1e6).toFixed(0)} MB`;
}

/** From the start of navigation to the first frame with the timeline in it. */
async function openMs(page, url) {
  await page.goto(`${url}#timeline`, { waitUntil: "commit" });
  return page.evaluate(async () => {
    while (!document.querySelector("canvas")?.style.width) await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    return performance.now();
  });
}

/** Pans in each frame. Reading a pixel makes the browser finish drawing, so that this is part of the time. */
function frameMs(page) {
  return page.evaluate(async (frames) => {
    const canvas = document.querySelector("canvas");
    const times = [];
    for (let i = 0; i < frames; ++i) {
      let start;
      requestAnimationFrame(() => start = performance.now());
      canvas.dispatchEvent(new KeyboardEvent("keydown", { key: i % 8 < 4 ? "d" : "a", bubbles: true }));
      await new Promise(requestAnimationFrame);
      canvas.getContext("2d").getImageData(0, 0, 1, 1);
      times.push(performance.now() - start);
    }
    return times;
  }, FRAMES);
}

async function measurePage(browser, url) {
  const times = [];
  let page;
  for (let round = 0; round < ROUNDS; ++round) {
    await page?.close();
    page = await browser.newPage({ viewport: { width: 1920, height: 1080 } });
    times.push(await openMs(page, url));
  }
  assert.equal(await page.locator(".scope").count(), 0, "the page lacks events");
  show("Opening it, to the timeline's first frame", `${(percentile(times, 0.5) / 1000).toFixed(2)} s`, "under 3");
  for (const presses of [1, 8, 8, 8, 8]) {
    for (let i = 0; i < presses; ++i) await page.keyboard.press("w");
    const frames = await frameMs(page);
    const [span] = (await page.locator(".shown").textContent()).split(" from ");
    show(`A frame of a pan with ${span} in sight: median, p99`,
      `${percentile(frames, 0.5).toFixed(1)}, ${percentile(frames, 0.99).toFixed(1)} ms`, "under 16.7");
  }
}

const box = new Sandbox();
const browser = await launch();
try {
  const runs = [["run.pb", TOKENS], ["long.pb", 4 * TOKENS]].map(([file, tokens]) => [file, record(box, file, tokens)]);
  const millions = (events) => `${(events / 1e6).toFixed(2)} million events`;
  assert.ok(runs[0][1] >= 1e6, `the run has only ${runs[0][1]} events`);
  show(`Writing the page of ${millions(runs[0][1])}`, measured(box, "report", "run.pb", "--html", "out.html"));
  show("Its size", `${(statSync(box.path("out.html")).size / 1e6).toFixed(1)} MB`);
  await measurePage(browser, `file://${box.path("out.html")}`);
  for (const format of ["chrome", "pprof", "folded", "sqlite"]) {
    for (const [file, events] of runs) {
      show(`Exporting ${millions(events)} as ${format}`,
        measured(box, "export", file, "--format", format, "-o", "/dev/null"));
    }
  }
} finally {
  await browser.close();
  box.close();
}
