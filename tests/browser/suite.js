// What a file of browser tests has: a folder, and a browser for all its tests.
import { after, before } from "node:test";

import { Explorer } from "./explorer.js";
import { BROWSERS, launch, Sandbox } from "./sandbox.js";

const SKIPPED = 77;

/** It ends the process if that browser is missing. */
export function useBrowser(name = "chromium") {
  if (!BROWSERS[name]) {
    console.log(`${name} is not on PATH`);
    process.exit(SKIPPED);
  }
  const box = new Sandbox();
  let browser;
  before(async () => browser = await launch(name));
  after(async () => {
    await browser?.close();
    box.close();
  });
  return { box, open: (url, use, colorScheme) => Explorer.open(browser, url, use, colorScheme) };
}
