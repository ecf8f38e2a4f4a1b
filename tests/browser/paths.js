// The main paths through the page, which must work in each browser.
import assert from "node:assert/strict";
import { it } from "node:test";

import { assertNear, ns, ROWS_Y, RULER_Y } from "./explorer.js";
import { example, GEMM, madeUp, ranks, STEPS, wasteful } from "./traces.js";

const sortBy = (explorer, title) => explorer.view.getByRole("button", { name: title, exact: true }).first().click();
const openFirst = (explorer) => explorer.view.locator("tbody [data-opens]").first().click();

/** For each view, what takes it out of its first state. */
const CHANGES = {
  Summary: (explorer) => sortBy(explorer, "Cause"),
  async Timeline(explorer) {
    await explorer.view.getByLabel("Step", { exact: true }).selectOption("3");
    await explorer.search("rmsnorm");
    await explorer.press("Enter", "w");
  },
  Steps: (explorer) => sortBy(explorer, "Part"),
  async Gaps(explorer) {
    await explorer.view.getByLabel("Filter gaps").fill("gpu 0");
    await sortBy(explorer, "Start");
  },
  async "Flame graph"(explorer) {
    await explorer.view.getByLabel("Merge layers").uncheck();
    await explorer.view.getByRole("button", { name: /^layer_1: / }).click();
    await explorer.view.locator("[data-opens]").first().click();
  },
  async Roofline(explorer) {
    await sortBy(explorer, "Speed");
    await openFirst(explorer);
  },
  async Kernels(explorer) {
    await sortBy(explorer, "Calls");
    await explorer.view.getByLabel("Filter kernels").fill("gemv & 名");
    await explorer.view.getByLabel("Filter kernels").fill("gemv");
    await openFirst(explorer);
  },
  async Bricks(explorer) {
    await explorer.view.getByLabel("Merge layers").check();
    await explorer.view.getByLabel("Filter bricks").fill("norm");
    await openFirst(explorer);
  },
  async Dataflow(explorer) {
    await explorer.view.getByLabel("Filter by brick or kernel").fill("layer_1");
    await explorer.view.locator("svg [data-opens]").first().click();
  },
};

export function describeMainPaths({ box, open }) {
  const page = box.page(example(box, "paths.pb", ["--dataflow"]));

  it("restores each view from its address", () => open(page, async (explorer) => {
    assert.deepEqual(await explorer.views(), Object.keys(CHANGES));
    for (const [view, change] of Object.entries(CHANGES)) {
      await explorer.go(view);
      const first = await explorer.state();
      await change(explorer);
      const changed = await explorer.state();
      assert.notEqual(changed.address, first.address, view);
      await explorer.reload();
      assert.deepEqual(await explorer.state(), changed);
    }
  }));

  it("goes back from each jump", () => open(`${box.page(wasteful(box))}#summary`, async (explorer) => {
    const states = [];
    for (const jump of [() => explorer.view.locator("[data-events]").first().click(),
      () => explorer.view.getByLabel("Step", { exact: true }).selectOption("4"),
      () => explorer.panel.locator("[data-events]").first().click(), () => explorer.go("Kernels")]) {
      states.push(await explorer.state());
      await jump();
    }
    for (const state of states.reverse()) {
      await explorer.page.evaluate(() => history.back());
      assert.deepEqual(await explorer.state(), state);
    }
  }));

  it("leads from a finding to events that add up to its figure", () => open(page, async (explorer) => {
    const links = await explorer.followLinks("Summary");
    assert.ok(links.some(({ key }) => key.startsWith("finding")));
    for (const { figure, bar } of links) assert.ok(bar.endsWith(`, ${figure}`), bar);
  }));

  it("draws, zooms, pans and sums", () => open(box.page(madeUp(box, "steps.json", STEPS)), async (explorer) => {
    await explorer.go("Timeline");
    await explorer.view.getByLabel("Step", { exact: true }).selectOption({ label: "Step 3 · 1.10 ms · slowest" });
    await explorer.canvas.press("Escape");
    const step = await explorer.shown();
    assertNear(step.span, 1.04 * 1100e3);
    const { matmul, elementwise } = await explorer.pixels();
    assertNear(matmul / elementwise, 900 / 80, 0.25);

    await explorer.drag(0.1, 0.99, RULER_Y);
    assert.deepEqual(await explorer.rows(explorer.section("GPU work")),
      [[GEMM, "900 µs", "1"], ["triton_poi_fused_add_relu_0", "80.0 µs", "1"]]);
    await explorer.press("Escape");

    await explorer.page.mouse.move(...await explorer.point(0.5, ROWS_Y));
    await explorer.page.mouse.wheel(0, -300);
    await explorer.page.locator(".shown", { hasNotText: "1.14 ms from" }).waitFor();
    const zoomed = await explorer.shown();
    assertNear(zoomed.span, step.span / 2, 0.3);
    await explorer.drag(0.7, 0.3, ROWS_Y);
    assertNear((await explorer.shown()).start - zoomed.start, 0.44 * zoomed.span, 0.05);
    await explorer.press("a", "a");
    const left = await explorer.shown();
    await explorer.press("d");
    assert.ok((await explorer.shown()).start > left.start);
    await explorer.press("s");
    assertNear((await explorer.shown()).span, 1.3 * zoomed.span);
  }));

  it("puts ranks side by side", () => open(box.page(ranks(box, 3)), async (explorer) => {
    for (const [view, name] of [["Kernels", GEMM], ["Bricks", "mlp"]]) {
      await explorer.go(view);
      await sortBy(explorer, "Difference");
      assert.deepEqual((await explorer.view.locator("th").allTextContents()).slice(-4),
        ["Difference", "Rank 0", "Rank 1", "Rank 2"]);
      const row = (await explorer.rows()).slice(0, 2).find(([first]) => first.startsWith(name));
      assert.deepEqual(row.slice(-4).map(ns), [18e6, 12e6, 12e6, 30e6]);
    }
    await explorer.go("Timeline");
    assert.equal(await explorer.search("allreduce 4.19 MB"), 18);
    const { Row, Waiting, Transfer } = await explorer.facts();
    assert.match(Row, /^Rank 0 · GPU 0/);
    assert.deepEqual([ns(Waiting), ns(Transfer)], [3e6, 1e6]);
  }));
}
