// Runs the built product in a folder of its own, and opens its pages in a browser.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

import playwright from "playwright-core";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const BUILD = resolve(process.env.BRICK_BUILD ?? join(ROOT, "build"));
export const BRICKCTL = join(BUILD, "bin/brickctl");
export const DECODE = join(BUILD, "examples/decode");

const onPath = (name) => process.env.PATH.split(delimiter).map((folder) => join(folder, name)).find(existsSync);
export const BROWSERS = { chromium: process.env.BRICK_BROWSER ?? onPath("chromium"), firefox: onPath("firefox-esr") };

// Playwright's own driver for Firefox needs a patched build. This one speaks WebDriver BiDi to any.
export const launch = (name = "chromium") => name === "firefox"
  ? playwright._bidiFirefox.launch({ executablePath: BROWSERS.firefox })
  : playwright.chromium.launch({ executablePath: BROWSERS.chromium, args: ["--disable-gpu", "--disable-quic"] });

export class Sandbox {
  // The collector's socket needs a short path.
  folder = mkdtempSync("/tmp/brick-");

  path(name) {
    return join(this.folder, name);
  }

  run(program, ...words) {
    const result = spawnSync(program, words.map(String), {
      cwd: this.folder, encoding: "utf8", maxBuffer: Infinity,
      env: { PATH: "/usr/bin:/bin", XDG_RUNTIME_DIR: this.folder, LD_LIBRARY_PATH: join(BUILD, "sim") },
    });
    assert.equal(result.status, 0, result.error ?? result.stderr);
    return result;
  }

  brickctl(...words) {
    return this.run(BRICKCTL, ...words).stdout;
  }

  json(...words) {
    return JSON.parse(this.brickctl(...words, "--json"));
  }

  /** Writes a run's page, and returns its address. */
  page(file, ...flags) {
    const page = join(mkdtempSync(this.path("page-")), "out.html");
    this.brickctl("report", file, "--html", page, ...flags);
    return pathToFileURL(page).href;
  }

  close() {
    rmSync(this.folder, { recursive: true, force: true });
  }
}
