// Runs and traces whose right answers are known. Each function returns the name of its file.
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { DECODE, ROOT } from "./sandbox.js";

export const TRACES = process.env.BRICK_TRACES ?? join(ROOT, "../shared/traces");
export const NO_TRACES = !existsSync(TRACES) && `no recorded traces in ${TRACES}: set BRICK_TRACES`;
export const GEMM = "ampere_h16816gemm_128x128_nn";
export const STEPS = [300, 340, 320, 900, 310, 330, 305].map((us) => [[GEMM, us], ["triton_poi_fused_add_relu_0", 80]]);

export function example(box, name, settings, ...flags) {
  box.brickctl("run", "--output", name, ...settings, "--", DECODE, "--tokens", 6, "--layers", 2, ...flags);
  return name;
}

/** A PyTorch trace with a step for each list of [kernel, microseconds, range]. A range is named for its kernel unless
 * it is given. A step launches one every 10 µs, runs them back to back from 20 µs on, waits for them, and ends 100 µs
 * later. */
export function madeUp(box, name, steps, device = "Made-up GPU") {
  const traceEvents = [];
  const add = (cat, eventName, ts, end, args = {}) =>
    traceEvents.push({ ph: "X", cat, name: eventName, pid: 100, tid: 1, ts, dur: end - ts, args });
  let [start, correlation] = [1000, 0];
  steps.forEach((kernels, step) => {
    let end = start + 20;
    kernels.forEach(([kernel, us, range = kernel], i) => {
      add("user_annotation", range, start + 10 * i + 1, start + 10 * i + 9);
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
export function wasteful(box) {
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

/** Six steps of 10 ms, in which the host runs a step ahead of the GPU. In each, `block` lasts 60 µs, and has another
 * `block` of 30 µs inside it. The GPU waits 100 µs before each of a step's two kernels. */
export function runsAhead(box) {
  const traceEvents = [];
  const add = (cat, name, ts, dur, args = {}) =>
    traceEvents.push({ ph: "X", cat, name, pid: 9, tid: 1, ts, dur, args });
  for (let step = 0; step < 6; ++step) {
    const start = 1000 + 10_000 * step;
    add("user_annotation", `ProfilerStep#${step}`, start, 10_000);
    add("user_annotation", "block", start + 10, 60);
    add("user_annotation", "block", start + 20, 30);
    for (const i of [0, 1]) {
      const correlation = 2 * step + i + 1;
      add("cuda_runtime", "cudaLaunchKernel", start + 25 + 10 * i, 5, { correlation });
      add("kernel", `step_${step}_${GEMM}`, start + 7100 + 5000 * i, 4900, { correlation, device: 0, stream: 7 });
    }
  }
  writeFileSync(box.path("ahead.json"), JSON.stringify({ traceEvents }));
  return "ahead.json";
}

/** A folder of ranks with six steps. A matmul takes 2 ms, or 5 ms on the last rank, and then all reduce 4.19 MB for
 * 1 ms. */
export function ranks(box, count) {
  mkdirSync(box.path(`ranks${count}`), { recursive: true });
  for (let rank = 0; rank < count; ++rank) {
    const traceEvents = [];
    const add = (cat, name, ts, dur, args = {}) =>
      traceEvents.push({ ph: "X", cat, name, pid: 100 + rank, tid: 1, ts, dur, args });
    const own = rank === count - 1 ? 5000 : 2000;
    for (let step = 0; step < 6; ++step) {
      const start = 1000 + 6200 * step;
      const launch = (i, name, from, to) => {
        add("cuda_runtime", "cudaLaunchKernel", start + 10 + 20 * i, 5, { correlation: 3 * step + i + 1 });
        add("kernel", name, start + from, to - from, { correlation: 3 * step + i + 1, device: rank, stream: 7 });
      };
      add("user_annotation", `ProfilerStep#${step}`, start, 6200);
      add("user_annotation", "mlp", start + 5, 15);
      launch(0, GEMM, 20, 20 + own);
      add("cpu_op", "record_param_comms", start + 25, 15, {
        "Collective name": "allreduce", "In msg nelems": 1 << 20, "Out msg nelems": 1 << 20, "dtype": "Float",
        "Group size": count, "Process Group Name": "0",
      });
      launch(1, "ncclDevKernel_AllReduce_Sum_f32_RING_LL", 20 + own, 6020);
      add("cuda_runtime", "cudaDeviceSynchronize", start + 50, 5975, { correlation: 3 * step + 3 });
    }
    writeFileSync(box.path(`ranks${count}/${rank}.json`), JSON.stringify({ distributedInfo: { rank }, traceEvents }));
  }
  return `ranks${count}`;
}
