// Each link leads to exactly its events, and each sum is right.
import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, it } from "node:test";

import { assertNear, ns, RULER_Y } from "./explorer.js";
import { useBrowser } from "./suite.js";
import { example, GEMM, madeUp, NO_TRACES, ranks, runsAhead, STEPS, TRACES } from "./traces.js";

const { box, open } = useBrowser();
const decode = example(box, "decode.pb", ["--dataflow"]);
const QWEN = join(TRACES, "qwen05b_h100_shapes.json.gz");

/** Returns the types of link that it has followed. */
async function assertLinksAddUp(explorer) {
  const types = new Set();
  const check = async (view) => {
    for (const { key, figure, bar } of await explorer.followLinks(view)) {
      const [, matches, shown, outside] = bar.match(/([\d,]+) match(?:es)?, ([\d.]+ \S+)(.*)$/);
      assert.notEqual(matches, "0", key);
      if (outside) assertNear(ns(shown) + ns(outside), ns(figure), 0.01);
      else assert.equal(shown, figure, `${key}: ${bar}`);
      types.add(key.split(":")[0]);
    }
  };
  for (const view of await explorer.views()) {
    await explorer.go(view);
    if (view === "Timeline") await explorer.press("]", "m");
    await check(view);
  }
  await explorer.go("Flame graph");
  await explorer.view.getByLabel("Time", { exact: true }).selectOption("host");
  await check("Flame graph");
  return [...types].sort();
}

const USUAL_LINKS = ["brick", "category", "event", "finding", "frame", "idle", "kernel", "kind", "ranges", "tally"];

function assertPageAddsUp(url, ...types) {
  return open(url, async (explorer) => {
    const followed = await assertLinksAddUp(explorer);
    assert.deepEqual([...USUAL_LINKS, ...types].filter((type) => !followed.includes(type)), []);
  });
}

describe("every link adds up", () => {
  it("on the example", () => assertPageAddsUp(box.page(decode), "node", "path"));

  it("on a part of it", () => assertPageAddsUp(box.page(decode, "--max-events", 200), "node"));

  it("on a job's ranks", () => assertPageAddsUp(box.page(ranks(box, 3)), "path"));

  for (const name of ["qwen05b_h100_shapes.json.gz", "train_a100_graphs_triton_nccl.json.gz",
    "recsys128_rank0.json.gz", "nsys_h100_2gpu_nvtx.sqlite"]) {
    it(`on ${name}`, { skip: NO_TRACES }, () => assertPageAddsUp(box.page(join(TRACES, name))));
  }
});

describe("a link", () => {
  it("highlights as many kernels as its finding counts", { skip: NO_TRACES }, () => {
    const report = box.json("report", QWEN);
    const { id, evidence } = report.findings.find((finding) => finding.id === "unfused_elementwise");
    return open(box.page(QWEN), async (explorer) => {
      await explorer.showFinding(report, id);
      assert.ok(evidence.includes((await explorer.matches()).toLocaleString("en-US") + " "), evidence);
    });
  });

  it("highlights only the launches that are in fusible chains", () => open(box.page(decode, "--steps", "2:4"),
    async (explorer) => {
      const chains = box.json("dataflow", decode).findings.flatMap((finding) => finding.chains);
      await explorer.showFinding(box.json("report", decode, "--steps", "2:4"), "fusible_chain");
      assert.equal(await explorer.matches(), 3 * new Set(chains.flatMap(({ nodes }) => nodes)).size);
    }));

  it("leads from a late rank to its extra work", () => open(box.page(ranks(box, 3)), async (explorer) => {
    await explorer.showFinding(box.json("report", ranks(box, 3)), "late_rank");
    assert.equal(await explorer.title(), GEMM);
    assert.match((await explorer.facts()).Row, /^Rank 2 · GPU/);
    assert.ok(await explorer.matches() <= 6);
  }));

  it("says how many of its events a long run's page lacks", () => {
    const file = madeUp(box, "long.json", Array(60).fill(STEPS[0]));
    return open(box.page(file, "--max-events", 100), async (explorer) => {
      await explorer.go("Kernels");
      await explorer.view.getByRole("button", { name: GEMM }).click();
      await explorer.panel.locator("[data-events]").click();
      const bar = await explorer.page.locator(".matches output").textContent();
      assert.equal(await explorer.matches() + Number(bar.match(/(\d+) events .* outside this page/)[1]), 60);
    });
  });

  it("tells kernels whose names start alike apart in the flame graph", () => {
    const [wide, narrow] = ["void at::native::fill<float>(float*)", "void other::fill<float>(float*, int)"];
    const file = madeUp(box, "twins.json", [[[wide, 900, "both"], [narrow, 100, "both"]]]);
    const { kernels } = box.json("report", file);
    return open(box.page(file), async (explorer) => {
      await explorer.go("Flame graph");
      for (const [i, time] of ["900 µs", "100 µs"].entries()) {
        await explorer.view.locator(`[data-opens][aria-label^="${kernels[i].short_name}: ${time}"]`).click();
        assert.ok((await explorer.facts())["GPU time"].startsWith(time));
      }
    });
  });

  it("leads from a dataflow node to its launch in that step", () => open(box.page(decode, "--steps", "2:3"),
    async (explorer) => {
      await explorer.go("Dataflow");
      const step = (await explorer.view.locator("h2").textContent()).match(/^Step ([23]):/)[1];
      await explorer.view.getByRole("button", { name: /rope$/ }).last().click();
      await explorer.panel.locator("[data-events]").click();
      const { Start, Brick } = await explorer.facts();
      assert.match(Brick, /layer_1/);
      await explorer.view.getByLabel("Step", { exact: true }).selectOption(step);
      const { From, To } = await explorer.facts();
      assert.ok(ns(From) <= ns(Start) && ns(Start) < ns(To));
    }));
});

describe("a sum", () => {
  it("of a step has that step's work, and a brick inside its namesake once", () =>
    open(box.page(runsAhead(box)), async (explorer) => {
      await explorer.go("Timeline");
      await explorer.view.getByLabel("Step", { exact: true }).selectOption("3");
      await explorer.canvas.press("m");
      assert.equal(await explorer.title(), "Step 3: 10.0 ms");
      assert.deepEqual(await explorer.rows(explorer.section("GPU work")), [[`step_3_${GEMM}`, "9.80 ms", "2"]]);
      assert.deepEqual((await explorer.rows(explorer.section("Why idle"))).map(([, time]) => time), ["200 µs"]);
      assert.deepEqual((await explorer.rows(explorer.section("Bricks")))[1], ["block", "60.0 µs", "1"]);
    }));

  it("of a step leaves out work from before the recording", { skip: NO_TRACES }, () =>
    open(box.page(QWEN), async (explorer) => {
      await explorer.go("Timeline");
      await explorer.view.getByLabel("Step", { exact: true }).selectOption("0");
      const rows = await explorer.rows(explorer.section("GPU work"));
      assert.equal(rows.find(([name]) => name.startsWith("flash_fwd"))[2], "24");
    }));

  it("of a collective's wait is only a bound if ranks are missing", () =>
    open(box.page(ranks(box, 3), "--devices", "0,1"), async (explorer) => {
      await explorer.go("Timeline");
      await explorer.search("allreduce 4.19 MB");
      assert.equal((await explorer.facts()).Transfer, "at most 4.00 ms");
    }));

  it("ends where the run does", () => open(box.page(runsAhead(box)), async (explorer) => {
    await explorer.go("Timeline");
    await explorer.press("s", "s", "s");
    await explorer.drag(0.5, 0.999, RULER_Y);
    assert.equal(ns((await explorer.facts()).To), 67e6);
  }));

  it("by kind is the verdict's", { skip: NO_TRACES }, () => open(box.page(QWEN), async (explorer) => {
    const [[kind, , share]] = await explorer.rows(explorer.view.getByRole("region", { name: "GPU time by kind" }));
    assert.match(await explorer.view.locator(".verdict").textContent(),
      new RegExp(`${kind}.*${Math.round(parseFloat(share))}%`));
  }));
});
