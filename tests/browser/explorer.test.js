// The page of `brickctl report --html`, in Chromium.
import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, it } from "node:test";
import { pathToFileURL } from "node:url";

import { assertNear, Explorer, ns } from "./explorer.js";
import { BROWSER, DECODE, launch, ROOT, Sandbox } from "./sandbox.js";

const SKIPPED = 77;
const TRACES = process.env.BRICK_TRACES ?? join(ROOT, "../shared/traces");
const NO_TRACES = !existsSync(TRACES) && `no recorded traces in ${TRACES}: set BRICK_TRACES`;
const GEMM = "ampere_h16816gemm_128x128_nn";
// The ruler, and the first row below it.
const [RULER_Y, ROWS_Y] = [10, 80];

if (!BROWSER) {
  console.log("chromium is not on PATH: set BRICK_BROWSER");
  process.exit(SKIPPED);
}

const box = new Sandbox();
let browser;
const open = (url, use, colorScheme) => Explorer.open(browser, url, use, colorScheme);
const typeset = (text) => text.replaceAll("`", "").replace(/ us\b/g, " µs");
const number = (text) => Number(text.replaceAll(",", ""));

function example(name, settings, ...flags) {
  box.brickctl("run", "--output", name, ...settings, "--", DECODE, "--tokens", 6, "--layers", 2, ...flags);
  return name;
}

/** A PyTorch trace with a step for each list of [kernel, microseconds]. Each kernel has a range of its name. A step
 * launches one every 10 µs, runs them back to back from 20 µs on, waits for them, and ends 100 µs later. */
function madeUp(name, steps, device = "Made-up GPU") {
  const traceEvents = [];
  const add = (cat, eventName, ts, end, args = {}) =>
    traceEvents.push({ ph: "X", cat, name: eventName, pid: 100, tid: 1, ts, dur: end - ts, args });
  let [start, correlation] = [1000, 0];
  steps.forEach((kernels, step) => {
    let end = start + 20;
    kernels.forEach(([kernel, us], i) => {
      add("user_annotation", kernel, start + 10 * i + 1, start + 10 * i + 9);
      add("cuda_runtime", "cudaLaunchKernel", start + 10 * i + 2, start + 10 * i + 8, { correlation: ++correlation });
      add("kernel", kernel, end, end += us, { correlation, device: 0, stream: 7, grid: [5, 6, 7], block: [32, 2, 1] });
    });
    add("cuda_runtime", "cudaDeviceSynchronize", start + 10 * kernels.length, end, { correlation: ++correlation });
    add("user_annotation", `ProfilerStep#${step}`, start, start = end + 100);
  });
  writeFileSync(box.path(name), JSON.stringify({ deviceProperties: [{ id: 0, name: device }], traceEvents }));
  return name;
}

/** Six steps of 20 ms, on a thread with PyTorch's kind of name. In each the GPU waits 6 ms for `inner` in `prepare`,
 * uploads for 4 ms, copies on the device for 3 ms, and waits 2 ms and 4 ms for two other ranges. */
function wasteful() {
  const traceEvents = [{ ph: "M", name: "thread_name", pid: 100, tid: 1, args: { name: "thread 1 (python3)" } }];
  let correlation = 0;
  for (let step = 0; step < 6; ++step) {
    const add = (cat, name, ts, dur, args = {}) =>
      traceEvents.push({ ph: "X", cat, name, pid: 100, tid: 1, ts: 1000 + 20_000 * step + ts, dur, args });
    const work = (call, cat, name, ts, dur) => {
      add("cuda_runtime", call, ts - 8, 5, { correlation: ++correlation });
      add(cat, name, ts, dur, { correlation, device: 0, stream: 7, bytes: 1e6 });
    };
    add("user_annotation", `ProfilerStep#${step}`, 0, 20_000);
    work("cudaLaunchKernel", "kernel", GEMM, 10, 90);
    add("user_annotation", "prepare", 100, 6000);
    add("user_annotation", "inner", 110, 5900);
    work("cudaMemcpyAsync", "gpu_memcpy", "Memcpy HtoD (Pinned -> Device)", 6200, 4000);
    work("cudaMemcpyAsync", "gpu_memcpy", "Memcpy DtoD (Device -> Device)", 10_210, 3000);
    add("user_annotation", "finish", 13_220, 2000);
    work("cudaLaunchKernel", "kernel", GEMM, 15_300, 600);
    add("user_annotation", "log", 15_910, 4000);
  }
  writeFileSync(box.path("wasteful.json"), JSON.stringify({ traceEvents }));
  return box.path("wasteful.json");
}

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
  const busy = await explorer.facts();
  for (const { id, busy_ns } of report.devices) assertNear(ns(busy[`GPU ${id} busy`]), busy_ns);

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
  let logged;
  before(async () => {
    logged = example("logged.pb", ["--dataflow"], "--log");
    browser = await launch();
  });
  after(async () => {
    await browser?.close();
    box.close();
  });

  it("agrees with the report on the example", () => tour(logged));

  it("agrees with it on a graph's replays", () => tour(example("graph.pb", [], "--graph"), "dark"));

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
    assert.ok((await explorer.rows(explorer.section("Reads"))).some(([from]) => from === "gemv<false>"));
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

  const steps = [300, 340, 320, 900, 310, 330, 305].map((us) => [[GEMM, us], ["triton_poi_fused_add_relu_0", 80]]);
  const stepsPage = () => box.page(madeUp("steps.json", steps));

  it("zooms, pans, picks a step and sums up a drag", () => open(stepsPage(), async (explorer) => {
    await explorer.go("Timeline");
    await explorer.view.getByLabel("Step", { exact: true }).selectOption({ label: "Step 3 · 1.10 ms · slowest" });
    const step = await explorer.shown();
    assertNear(step.span, 1.04 * 1100e3);
    const { matmul, elementwise } = await explorer.pixels();
    assertNear(matmul / elementwise, 900 / 80, 0.25);

    await explorer.drag(0.1, 0.95, RULER_Y);
    assert.deepEqual(await explorer.rows(explorer.section("GPU work")),
      [[GEMM, "900 µs", "1"], ["triton_poi_fused_add_relu_0", "80.0 µs", "1"]]);
    await explorer.press("Escape");

    await explorer.page.mouse.move(...await explorer.point(0.5, ROWS_Y));
    await explorer.page.mouse.wheel(0, -300);
    await explorer.page.locator(".shown", { hasText: "572 µs" }).waitFor();
    const zoomed = await explorer.shown();
    await explorer.drag(0.7, 0.3, ROWS_Y);
    assertNear((await explorer.shown()).start - zoomed.start, 0.44 * zoomed.span, 0.05);
    await explorer.press("a", "a");
    const left = await explorer.shown();
    await explorer.press("d");
    assert.ok((await explorer.shown()).start > left.start);
    await explorer.press("s");
    assertNear((await explorer.shown()).span, 1.3 * zoomed.span);
  }));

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
    const file = madeUp("long.json", [...steps, ...Array(60).fill(steps[0])]);
    const report = box.json("report", file);
    await open(box.page(file, "--max-events", 100), async (explorer) => {
      assert.equal(await explorer.view.locator(".verdict").textContent(), typeset(report.verdict.text));
      assert.match(await explorer.view.locator(".scope").textContent(), /step 3, the slowest .* step \d+, the median/);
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
    const report = box.json("report", wasteful());
    return open(box.page(wasteful()), async (explorer) => {
      const titles = { exposed_copies: "copy host to device", device_copies: "copy device to device" };
      for (const [id, title] of Object.entries(titles)) {
        await explorer.showFinding(report, id);
        assert.deepEqual([await explorer.title(), await explorer.matches()], [title, 6]);
      }
      await explorer.showFinding(report, "host_stall");
      assert.equal(await explorer.title(), "Idle: inner");
      assert.equal((await explorer.facts()).Brick, "ProfilerStep › prepare › inner");
    });
  });

  it("keeps its labels and controls readable beside matches", () => open(box.page(wasteful()), async (explorer) => {
    assert.equal(await explorer.page.locator("h1").textContent(), "wasteful.json");
    await explorer.go("Timeline");
    const toolbar = explorer.view.locator(".toolbar");
    const { height } = await toolbar.boundingBox();
    await explorer.showFinding(box.json("report", wasteful()), "exposed_copies");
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
    const file = madeUp("<img src=y onerror=alert(4)>.json", [names.map((name, i) => [name, 500 - i])], names[0]);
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
