// The page of `brickctl report --html`, in Chromium.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, it } from "node:test";
import { pathToFileURL } from "node:url";

import { assertNear, ns } from "./explorer.js";
import { ROOT } from "./sandbox.js";
import { useBrowser } from "./suite.js";
import { example, GEMM, madeUp, NO_TRACES, STEPS, TRACES, wasteful } from "./traces.js";

const { box, open } = useBrowser();
const logged = example(box, "logged.pb", ["--dataflow"], "--log");
const typeset = (text) => text.replaceAll("`", "").replace(/ us\b/g, " µs");
const number = (text) => Number(text.replaceAll(",", ""));

async function assertSummary(explorer, report) {
  assert.equal(await explorer.view.locator(".verdict").textContent(), typeset(report.verdict.text));
  assert.equal(await explorer.view.locator(".budget").count(), report.devices.length);
  assert.deepEqual(await explorer.view.locator(".findings .fix b").allTextContents(),
    report.findings.map(({ fix }) => typeset(fix)));
  assert.doesNotMatch(await explorer.view.textContent(), /`|\d us\b/);
  for (const { id } of report.findings) {
    await explorer.showFinding(report, id);
    assert.ok(await explorer.canvas.isVisible() && await explorer.matches() > 0 && await explorer.title(), id);
  }
}

async function assertTimeline(explorer, report) {
  await explorer.go("Timeline");
  await explorer.press("Escape", "0");
  const whole = await explorer.shown();
  await explorer.press("w", "w");
  assertNear((await explorer.shown()).span, whole.span / 1.3 ** 2, 0.02);

  await explorer.press("0", "m");
  const busy = Object.entries(await explorer.facts());
  for (const { id, busy_ns } of report.devices) {
    assertNear(ns(busy.find(([name]) => name.endsWith(`GPU ${id} busy`))[1]), busy_ns);
  }

  const [top] = report.kernels;
  const launches = report.kernels.filter(({ name }) => name.includes(top.name));
  assert.equal(await explorer.search(top.name), launches.reduce((sum, { count }) => sum + count, 0));
  assert.equal(await explorer.title(), top.short_name);
  const selected = await explorer.facts();
  assert.equal(number(selected.Calls), top.count);
  assertNear(ns(selected["GPU time"]), top.total_ns);
  assert.ok(ns(selected.Duration) >= 0.99 * top.min_ns && ns(selected.Duration) <= 1.01 * top.max_ns);

  // Now that it fills the view, the mouse finds the same one.
  await explorer.canvas.focus();
  await explorer.press("f", "Escape");
  assert.ok((await explorer.pixels())[selected.Category] > 10_000);
  await explorer.page.mouse.click(...await explorer.pointAt(`${selected.Duration} · kernel`, 0.55));
  assert.deepEqual(await explorer.facts(), selected);
  // A trace may begin after its first launches.
  await explorer.press("l");
  assert.equal(await explorer.title(), selected["Launched by"] ?? top.short_name);
}

async function assertOtherViews(explorer, report) {
  const { kernel_ns, memcpy_ns, memset_ns, graph_ns } = report.totals;
  await explorer.go("Flame graph");
  assertNear(ns(await explorer.view.locator(".pointed").textContent()), kernel_ns + memcpy_ns + memset_ns + graph_ns);
  await explorer.go("Roofline");
  assert.equal(await explorer.view.locator(".plot circle").count(),
    report.intensity.filter((row) => row.macro_intensity > 0 && row.flops_per_s > 0).length);
  await explorer.go("Kernels");
  assert.equal((await explorer.rows())[0][0], report.kernels[0].short_name);
  await explorer.go("Bricks");
  assertNear(ns((await explorer.rows())[0][2]), report.bricks[0].gpu_ns);
}

function tour(file, colorScheme) {
  const report = box.json("report", file);
  return open(box.page(file), async (explorer) => {
    await assertSummary(explorer, report);
    await assertTimeline(explorer, report);
    await assertOtherViews(explorer, report);
  }, colorScheme);
}

describe("the explorer", () => {
  it("agrees with the report on the example", () => tour(logged));

  it("agrees with it on a graph's replays", () => tour(example(box, "graph.pb", [], "--graph"), "dark"));

  for (const name of ["bert_h100_shapes.json.gz", "sglang_dsr1_b300_decode_graph.json.gz",
    "nsys_h100_2gpu_nvtx.sqlite"]) {
    it(`agrees with it on ${name}`, { skip: NO_TRACES }, () => tour(join(TRACES, name)));
  }

  it("leads from a kernel to its stack, source, PTX and intensity", () => open(box.page(logged), async (explorer) => {
    await explorer.go("Timeline");
    await explorer.search("rmsnorm(");
    const facts = await explorer.facts();
    assert.deepEqual([facts.Brick, facts.Grid, facts.Category], ["step › layer_0 › RmsNorm", "1 × 1 × 1", "norm"]);
    assert.match(facts.Basis, /^ptx/);
    assert.match(await explorer.section(/^Stack/).textContent(), /main decode\.cu:\d+/);
    assert.match(await explorer.section("Source").textContent(), /__global__ void rmsnorm/);
    await explorer.section("PTX").locator("summary").click();
    assert.match(await explorer.section("PTX").locator("pre").innerText(), /\.entry \S*rmsnorm[^]*ld\.global/);

    await explorer.go("Flame graph");
    await explorer.view.getByLabel("Group by").selectOption("stack");
    assert.equal(await explorer.view.getByRole("button", { name: /^no stack on record/ }).count(), 0);
    await explorer.view.getByRole("button", { name: /^Model::Step\(int\) decode\.cu/ }).first().click();
    await explorer.view.getByRole("button", { name: /^rmsnorm: / }).first().click();
    assert.equal(await explorer.title(), "rmsnorm");
  }));

  it("draws the dataflow graph", () => open(box.page(logged), async (explorer) => {
    const work = box.json("dataflow", logged).nodes.filter(({ type }) => type !== "input" && type !== "output");
    await explorer.go("Dataflow");
    const nodes = explorer.view.locator("svg [role=button]");
    assert.deepEqual(await nodes.locator("title").allTextContents(), work.map(({ name }) => name));
    await nodes.nth(work.findIndex(({ name }) => name === "rope")).click();
    assert.ok((await explorer.rows(explorer.section("Reads"))).some(([from]) => from.includes(". gemv<false>")));
  }));

  it("shows debug text and a tensor's values", () => {
    writeFileSync(box.path("app.c"), `#include <brick/brick.h>
      int main(void) {
        const float values[] = {3, -4, 0};
        const size_t count = 3;
        brick_set_position(9);
        brick_mark_tensor("probe", "<b>cache</b> is cold", brick_host_tensor("x", values, BRICK_F32, 1, &count));
      }`);
    box.run("gcc", "-I", join(ROOT, "inject/include"), "app.c", "-o", "app");
    box.brickctl("run", "--output", "notes.pb", "--", "./app");
    return open(box.page("notes.pb"), async (explorer) => {
      await explorer.go("Timeline");
      await explorer.search("probe");
      assert.equal(await explorer.section("Debug text").locator("pre").textContent(), "<b>cache</b> is cold");
      assert.equal(await explorer.section("Tensor x").locator("pre").textContent(), "3, -4, 0");
      assert.equal((await explorer.facts())["L2 norm"], "5");
      await explorer.search("is cold");
      assert.equal((await explorer.facts()).Position, "9");
      for (const view of ["Flame graph", "Roofline", "Kernels", "Bricks"]) await explorer.go(view);
    });
  });

  const stepsPage = () => box.page(madeUp(box, "steps.json", STEPS));

  it("needs no mouse", () => open(stepsPage(), async (explorer) => {
    await explorer.press("/");
    await explorer.page.keyboard.type("triton_poi");
    await explorer.press("Enter");
    assert.equal((await explorer.facts()).Type, "brick");
    await explorer.press("Enter");
    const facts = await explorer.facts();
    assert.deepEqual([facts.Ops, facts.Grid, facts.Block], ["add, relu", "5 × 6 × 7", "32 × 2 × 1"]);
    await explorer.press("Escape", "0", "ArrowRight", "ArrowLeft");
    assert.equal((await explorer.facts()).Duration, "80.0 µs");
    await explorer.press("ArrowRight", "ArrowDown");
    assert.equal(await explorer.title(), "cudaDeviceSynchronize");
    assert.equal((await explorer.facts()).Type, "explicit sync");

    await explorer.page.locator("nav a", { hasText: "Kernels" }).focus();
    await explorer.press("Enter");
    await explorer.view.getByRole("button", { name: "Median" }).focus();
    await explorer.press("Enter", "Enter");
    const medians = (await explorer.rows()).map((row) => ns(row[5]));
    assert.equal(medians.length, 2);
    [80e3, 320e3].forEach((median, i) => assertNear(medians[i], median, 0.012));
  }));

  it("has the summary of a long run, and says which events it has", async () => {
    const file = madeUp(box, "long.json", [...STEPS, ...Array(60).fill(STEPS[0])]);
    const report = box.json("report", file);
    await open(box.page(file, "--max-events", 100), async (explorer) => {
      assert.equal(await explorer.view.locator(".verdict").textContent(), typeset(report.verdict.text));
      assert.match(await explorer.view.locator(".scope").textContent(), /step 3 \(slowest\) .* step \d+ \(median\)/);
      await assertOtherViews(explorer, report);
      await explorer.go("Timeline");
      await explorer.view.getByRole("button", { name: "matmul" }).click();
      assert.equal(await explorer.matches(), 2);
    });
    await open(box.page(file, "--from", "1.6ms", "--to", "2ms"), async (explorer) => {
      await assertOtherViews(explorer, report);
      await explorer.go("Timeline");
      assert.match(await explorer.view.locator(".scope").textContent(), /1\.60 ms to 2\.00 ms/);
      assert.equal(await explorer.search(GEMM), 1);
      assert.equal((await explorer.facts()).Duration, "900 µs");
    });
  });

  it("leads from a finding to its copies, or to the gaps in its bricks", () => {
    const report = box.json("report", wasteful(box));
    return open(box.page(wasteful(box)), async (explorer) => {
      const titles = { exposed_copies: "copy host to device", device_copies: "copy device to device" };
      for (const [id, title] of Object.entries(titles)) {
        await explorer.showFinding(report, id);
        assert.deepEqual([await explorer.title(), await explorer.matches()], [title, 6]);
      }
      await explorer.showFinding(report, "host_stall");
      assert.equal(await explorer.title(), "Idle: inner");
      assert.equal((await explorer.facts())["In brick"], "ProfilerStep › prepare › inner");
    });
  });

  it("keeps its labels and controls readable beside matches", () => open(box.page(wasteful(box)), async (explorer) => {
    assert.equal(await explorer.page.locator("h1").textContent(), "wasteful.json");
    await explorer.go("Timeline");
    const toolbar = explorer.view.locator(".toolbar");
    const { height } = await toolbar.boundingBox();
    await explorer.showFinding(box.json("report", wasteful(box)), "exposed_copies");
    assert.equal((await toolbar.boundingBox()).height, height);
    assert.ok(await explorer.page.locator(".shown").evaluate((shown) => shown.scrollWidth <= shown.clientWidth));
    const labels = await explorer.labelsAfter("0");
    assert.deepEqual([labels.ProfilerStep, labels["Thread 1 · python3"]], [1, 1]);
  }));

  it("says which launches an intensity is of", { skip: NO_TRACES }, () => {
    const file = join(TRACES, "qwen05b_h100_shapes.json.gz");
    const { intensity, kernels } = box.json("report", file);
    const [known, unknown] = intensity.filter(({ name }) => name === kernels[0].name);
    return open(box.page(file), async (explorer) => {
      await explorer.go("Timeline");
      await explorer.search(known.name);
      assert.match(await explorer.section("Intensity").textContent(),
        new RegExp(`Mean of ${known.count} launches.*${unknown.count} other launches: unknown`));
    });
  });

  it("has only the chosen steps, and says so", () => open(box.page(logged, "--steps", "2:4"), async (explorer) => {
    await explorer.go("Timeline");
    const scope = await explorer.view.locator(".scope").textContent();
    const [from, to] = scope.match(/^This page has only steps 2 to 4 \((.*) to (.*)\)\.$/).slice(1).map(ns);
    const { span } = await explorer.shown();
    assertNear(span, to - from, 0.2);
    assert.ok(await explorer.search("device memory") > 0);
    assert.ok(ns((await explorer.facts()).Duration) <= span);
  }));

  it("draws a marker as a line across all rows", () => {
    writeFileSync(box.path("marks.c"), `#include <brick/brick.h>
      int main(void) {
        for (int i = 0; i < 3; ++i) brick_mark("tick", "");
      }`);
    box.run("gcc", "-I", join(ROOT, "inject/include"), "marks.c", "-o", "marks");
    box.brickctl("run", "--output", "marks.pb", "--", "./marks");
    return open(box.page("marks.pb"), async (explorer) => {
      await explorer.go("Timeline");
      await explorer.pixels();
      // The line is purple, and all else at the bottom is grey.
      assert.ok(await explorer.canvas.evaluate((canvas) => {
        const { data } = canvas.getContext("2d").getImageData(0, canvas.height - 2, canvas.width, 1);
        return data.some((red, i) => i % 4 === 0 && red > data[i + 1] + 40);
      }));
    });
  });

  it("shows any name as text", () => {
    const names = ["</script><img src=x onerror=alert(1)>", "<!-- data --><script>alert(2)</script>", "__proto__",
      "\"'`${alert(3)}` &amp; \\", "é 名前 🧱"];
    const file = madeUp(box, "<img src=y onerror=alert(4)>.json", [names.map((name, i) => [name, 500 - i])], names[0]);
    const shortNames = box.json("report", file).kernels.map((kernel) => kernel.short_name);
    return open(box.page(file), async (explorer) => {
      assert.equal(await explorer.page.locator("h1").textContent(), file);
      assert.ok((await explorer.view.locator(".budget").textContent()).includes(names[0]));
      await explorer.go("Timeline");
      for (const name of names) {
        assert.equal(await explorer.search(name), 2);
        assert.equal(await explorer.title(), name);
      }
      await explorer.go("Flame graph");
      const frames = await explorer.view.locator(".flame button").allTextContents();
      assert.ok(names.every((name) => frames.includes(name)));
      await explorer.go("Kernels");
      assert.deepEqual((await explorer.rows()).map(([name]) => name), shortNames);
      await explorer.go("Bricks");
      assert.deepEqual((await explorer.rows()).slice(1).map(([name]) => name.split(" ‹ ")[0]), names);
      assert.equal(await explorer.page.locator("body img, body script").count(), 0);
    });
  });

  it("follows the system's theme, and its own button", () => open(box.page(logged), async (explorer) => {
    const paper = () => explorer.page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    await explorer.go("Timeline");
    const [dark, darkPaper] = [await explorer.pixels(), await paper()];
    await explorer.page.getByRole("button", { name: "Light theme" }).click();
    assert.notEqual(await paper(), darkPaper);
    assert.ok(dark.idle > 0 && (await explorer.pixels()).idle > 0);
  }, "dark"));

  it("says so if it was damaged", () => {
    const text = readFileSync(new URL(box.page(logged)), "utf8");
    writeFileSync(box.path("damaged.html"), text.replace(/(id="events-data">.{100}).{100}/, "$1"));
    return open(pathToFileURL(box.path("damaged.html")).href, async ({ page }) =>
      assert.match(await page.getByRole("alert").textContent(), /damaged/));
  });
});
