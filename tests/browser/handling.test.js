// The page's controls, and its views of gaps and steps.
import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, it } from "node:test";

import { assertNear, ns } from "./explorer.js";
import { describeMainPaths } from "./paths.js";
import { useBrowser } from "./suite.js";
import { example, GEMM, madeUp, NO_TRACES, ranks, runsAhead, STEPS, TRACES, wasteful } from "./traces.js";

const { box, open } = useBrowser();
const decode = example(box, "decode.pb", ["--dataflow"]);
const page = box.page(decode);
const focused = (explorer) => explorer.page.evaluate(() => document.activeElement.textContent);

describe("the page", () => {
  describeMainPaths({ box, open });

  // Firefox's driver sends two single clicks.
  it("fits the event under a double click, though the panel opens", () =>
    open(box.page(madeUp(box, "steps.json", STEPS)), async (explorer) => {
      await explorer.go("Timeline");
      const point = await explorer.pointAt("330 µs · kernel", 0.8);
      await explorer.page.mouse.dblclick(...point);
      assert.equal((await explorer.facts()).Duration, "330 µs");
      assertNear((await explorer.shown()).span, 1.2 * 330e3);
    }));

  it("passes over what a damaged address names", async () => {
    for (const address of ["timeline?from=x&to=9e99&select=event:999999999&match=__proto__:1&open=step:x", "nothing",
      "flame?zoom=stack:9999&open=frame:constructor:0", "kernels?sort=%E0&open=kernel:-1",
      "timeline?match=tally:toString:0:range:1:2&from=5&to=5"]) {
      await open(`${page}#${address}`, async (explorer) => {
        assert.ok(await explorer.view.isVisible() && await explorer.panel.isHidden(), address);
      });
    }
  });

  it("lists gaps by length, with what the host did in each", () => open(box.page(wasteful(box)), async (explorer) => {
    await explorer.go("Gaps");
    const rows = await explorer.rows();
    const lengths = rows.map((row) => ns(row[1]));
    assert.deepEqual([rows[0][0], lengths], ["inner", [...lengths].sort((a, b) => b - a)]);
    await explorer.view.locator("tbody button").first().click();
    assert.match(await explorer.section("What the host was doing").innerText(),
      /5\.90 ms .* ran code in inner[^]*ProfilerStep › prepare › inner/);
  }));

  it("says where queued work came from, and where its thread was", () => open(box.page(runsAhead(box)),
    async (explorer) => {
      await explorer.go("Gaps");
      await explorer.view.getByRole("row", { name: /100 µs/ }).first().getByRole("button").click();
      const facts = await explorer.facts();
      assert.deepEqual([facts["From brick"], facts["Meanwhile in"].trim()],
        ["ProfilerStep › block › block", "ProfilerStep"]);
    }));

  it("looks at the other threads too, for queued work", { skip: NO_TRACES }, () =>
    open(box.page(join(TRACES, "train_a100_graphs_triton_nccl.json.gz")), async (explorer) => {
      await explorer.go("Gaps");
      await explorer.view.locator("tbody button").first().click();
      assert.match((await explorer.facts())["Meanwhile in"], /^cudaDeviceSynchronize.*\(Thread \d+/);
    }));

  it("lists a gap in the step that has most of it", () => open(box.page(wasteful(box)), async (explorer) => {
    await explorer.go("Gaps");
    const steps = (await explorer.rows()).filter(([cause]) => cause === "log").map((row) => row[3]);
    assert.deepEqual(steps.sort(), ["0", "1", "2", "3", "4", "5"]);
  }));

  it("finds what it shows by kind, by row, by step and by several words", () => open(page, async (explorer) => {
    await explorer.go("Timeline");
    const { kernels, totals } = box.json("report", decode);
    const count = (has) => kernels.filter(has).reduce((sum, kernel) => sum + kernel.count, 0);
    assert.equal(await explorer.search("matmul"), count(({ kind }) => kind === "matmul"));
    assert.equal(await explorer.search("gemv false"), count(({ short_name }) => short_name === "gemv<false>"));
    assert.equal(await explorer.search("Step 5"), totals.kernel_count / 6 + 1);
    assert.equal(await explorer.search("Stream 9"), totals.kernel_count + 6);
    assert.ok(await explorer.search("Idle: load") > 0);
    assert.equal(await explorer.title(), "Idle: load");
  }));

  it("gives every launch and gap a line", () => open(page, async (explorer) => {
    await explorer.go("Gaps");
    assert.deepEqual((await explorer.rows()).filter((row) => !/decode\.cu:\d+/.test(row.at(-1))), []);
    await explorer.go("Timeline");
    const launches = await explorer.search("cudaLaunchKernel");
    for (let i = 0; i < launches; i += 1) {
      assert.match((await explorer.facts()).Line, /decode\.cu:\d+/);
      await explorer.press("Enter");
    }
  }));

  it("leads from the chart to a slow step, and to the critical path", () => {
    const file = madeUp(box, "slow.json", [...STEPS, ...STEPS.slice(0, 3), ...STEPS.slice(4)]);
    return open(box.page(file), async (explorer) => {
      await explorer.go("Steps");
      await explorer.view.getByRole("button", { name: /ms \(slow\)$/ }).click();
      assert.equal(await explorer.title(), "Step 3: 1.10 ms");
      await explorer.go("Steps");
      await explorer.view.getByRole("row", { name: new RegExp(`^${GEMM} .* kernel$`) }).getByRole("button").click();
      assert.equal((await explorer.facts()).Type, "part of the critical path");
    });
  });

  it("draws each finding's predicted step", () => open(box.page(wasteful(box)), async (explorer) => {
    const predicted = box.json("report", wasteful(box)).findings.map((row) => row.predicted_step_ns).filter(Boolean);
    const shown = await explorer.view.locator(".prediction").allTextContents();
    assert.ok(predicted.length > 0);
    assert.deepEqual(shown.map((text) => (ns(text.split("Predicted")[1]) / 1e6).toPrecision(3)),
      predicted.map((time) => (time / 1e6).toPrecision(3)));
  }));

  it("has a heat map of many ranks", () => open(box.page(ranks(box, 20)), async (explorer) => {
    await explorer.go("Steps");
    assert.match(await explorer.view.getByRole("img").getAttribute("aria-label"), /^The most: Rank 19 .* 5\.00 ms/);
    assert.deepEqual(await explorer.view.locator(".heat > div > div").allTextContents(),
      Array.from({ length: 20 }, (_, rank) => `Rank ${rank}`));
    await explorer.go("Timeline");
    await explorer.search(GEMM);
    await explorer.press("ArrowDown", "ArrowDown", "ArrowDown", "ArrowDown", "ArrowDown", "ArrowDown");
    assert.match((await explorer.facts()).Row, /^Rank [1-6] /);
    await explorer.go("Kernels");
    assert.equal((await explorer.rows()).find(([name]) => name === GEMM).at(-1), "Rank 19: 30.0 ms");
  }));

  it("filters by several words, keeps the order, and says what matched", () => open(page, async (explorer) => {
    await explorer.go("Kernels");
    await explorer.view.getByRole("button", { name: "Kernel", exact: true }).click();
    await explorer.view.getByLabel("Filter kernels").fill("matmul GEMV");
    const rows = await explorer.rows();
    assert.deepEqual(rows.map((row) => [row[0], row.at(-1)]),
      ["gemv<false>", "gemv<true>"].map((name) => [name, `kind: matmul · name: ${name}`]));
  }));

  it("merges the layers of its bricks", () => open(page, async (explorer) => {
    await explorer.go("Bricks");
    const layers = async () => (await explorer.rows()).filter(([name]) => name.startsWith("layer"));
    const apart = await layers();
    await explorer.view.getByLabel("Merge layers").check();
    assert.deepEqual([apart.length, (await layers()).map((row) => row[6])], [2, [String(2 * apart[0][6])]]);
  }));

  it("searches on from what is in sight, and then takes keys", () => open(page, async (explorer) => {
    await explorer.go("Timeline");
    await explorer.view.getByLabel("Step", { exact: true }).selectOption("4");
    const { From } = await explorer.facts();
    await explorer.search("rope");
    assert.ok(ns((await explorer.facts()).Start) > ns(From));
    const { span } = await explorer.shown();
    await explorer.press("s");
    assert.ok((await explorer.shown()).span > span);
  }));

  it("marks the open row, resizes its panel, and gives the focus back", () => open(page, async (explorer) => {
    await explorer.go("Roofline");
    const row = explorer.view.locator("tbody button").nth(1);
    await row.click();
    assert.equal(await explorer.view.locator("svg [aria-expanded=true]").count(), 1);
    assert.equal(await row.getAttribute("aria-expanded"), "true");
    const { x, y } = await explorer.page.getByRole("separator").boundingBox();
    await explorer.page.mouse.move(x + 1, y + 50);
    await explorer.page.mouse.down();
    await explorer.page.mouse.move(800, y + 50);
    await explorer.page.mouse.up();
    assert.equal(Math.round((await explorer.panel.boundingBox()).width), 600);
    await explorer.panel.getByRole("button", { name: "Close the details" }).click();
    assert.equal(await focused(explorer), await row.textContent());
    const dots = await explorer.view.locator(".plot circle").evaluateAll((circles) =>
      circles.map((dot) => [dot.cx, dot.cy, dot.r].map((length) => length.baseVal.value)));
    dots.forEach(([cx, cy, radius], i) => assert.ok(dots.slice(0, i).every(([otherX, otherY, other]) =>
      Math.hypot(cx - otherX, cy - otherY) > radius + other - 0.01)));
  }));

  it("prints no step's number over another", () => {
    const file = madeUp(box, "many.json", Array(500).fill(STEPS[0]));
    return open(box.page(file), async (explorer) => {
      await explorer.go("Timeline");
      await explorer.canvas.evaluate((canvas) => {
        const context = canvas.getContext("2d");
        canvas.numbers = new Map();
        context.fillText = (text, x) => /^\d+$/.test(text) && canvas.numbers.set(x, context.measureText(text).width);
      });
      await explorer.press("0");
      await explorer.pixels();
      const spans = await explorer.canvas.evaluate((canvas) => [...canvas.numbers].sort((a, b) => a[0] - b[0]));
      assert.ok(spans.length > 10 && spans.slice(1).every(([x], i) => x > spans[i][0] + spans[i][1]));
    });
  });

  it("leads from the dataflow's advice to a node that is drawn", () => open(page, async (explorer) => {
    const [{ chains: [{ nodes: [id] }] }] = box.json("dataflow", decode).findings;
    await explorer.go("Dataflow");
    await explorer.view.getByRole("button", { name: `Go to node ${id}` }).first().click();
    assert.match(await explorer.view.locator("svg [aria-expanded=true] .bold").textContent(), new RegExp(`^${id}\\. `));
    const reader = explorer.section("Is read by").locator("tbody button").first();
    assert.match(await reader.textContent(), /^\d+\. .*›/);
    await reader.click();
    assert.doesNotMatch(await explorer.title(), new RegExp(`^${id}\\. `));
  }));
});
