// What a user does with the page, and sees on it.
import assert from "node:assert/strict";

const UNITS = { ns: 1, µs: 1e3, ms: 1e6, s: 1e9 };

/** The first time in a text, in nanoseconds. */
export function ns(text) {
  const [, value, unit] = text.match(/([\d.]+) (ns|µs|ms|s)\b/);
  return value * UNITS[unit];
}

/** The page shows three digits. */
export function assertNear(actual, expected, tolerance = 0.006) {
  assert.ok(Math.abs(actual - expected) <= tolerance * expected, `${actual} is not near ${expected}`);
}

// On the timeline: the ruler, and the first row below it.
export const [RULER_Y, ROWS_Y] = [10, 80];

export class Explorer {
  /** Fails if `use` meets a console message, an exception, a dialog or a request for anything but the page. */
  static async open(browser, url, use, colorScheme = "light") {
    const emulated = browser.browserType().name() === "chromium" ? { colorScheme, offline: true } : {};
    const context = await browser.newContext({ viewport: { width: 1400, height: 900 }, ...emulated });
    const page = await context.newPage();
    const troubles = [];
    page.on("console", (message) => ["error", "warning"].includes(message.type()) && troubles.push(message.text()));
    page.on("pageerror", (error) => troubles.push(error.stack));
    page.on("dialog", (dialog) => troubles.push(dialog.message()) && dialog.dismiss());
    context.on("request", (request) => request.url().split("#")[0] !== url.split("#")[0] &&
      !request.url().startsWith("data:") && troubles.push(request.url()));
    try {
      await page.goto(url);
      await page.locator("header, [role=alert]").waitFor();
      await use(new Explorer(page));
    } finally {
      await context.close();
      assert.deepEqual(troubles, []);
    }
  }

  constructor(page) {
    this.page = page;
    this.view = page.locator("main > :not([hidden])");
    this.panel = page.locator("aside");
    this.canvas = page.locator(".timeline canvas");
  }

  async go(name) {
    await this.page.locator("nav a", { hasText: name }).click();
    await this.page.locator("nav [aria-current=page]", { hasText: name }).waitFor();
  }

  views() {
    return this.page.locator("nav a").allTextContents();
  }

  /** All that a user could tell two pages apart by. */
  async state() {
    await this.page.evaluate(() => new Promise((painted) => requestAnimationFrame(() => setTimeout(painted, 150))));
    return this.page.evaluate(() => {
      const view = document.querySelector("main > :not([hidden])");
      for (const passing of view.querySelectorAll(".pointed, .tooltip")) passing.textContent = "";
      return {
        address: location.hash, view: view.innerText, panel: document.querySelector("aside:not([hidden])")?.innerText,
        controls: [...view.querySelectorAll("input, select")].map((one) => [one.value, one.checked]),
        open: [...view.querySelectorAll("[aria-expanded=true]")].map((one) => one.textContent),
        sorted: [...view.querySelectorAll("th")].map((one) => one.ariaSort),
      };
    });
  }

  async reload() {
    await this.page.reload();
    await this.page.locator("header").waitFor();
  }

  /** Follows each link of a view and of the panels that it opens. Returns, for each, its figure and what the timeline
   * says that it has highlighted. */
  async followLinks(name) {
    await this.go(name);
    const links = await this.page.evaluate(() => {
      // The browser is slow to keep thousands of entries.
      history.pushState = history.replaceState = () => {};
      const all = (where, what) => [...document.querySelectorAll(`${where} ${what}`)];
      const view = "main > :not([hidden])";
      const found = new Map();
      const collect = (where) => {
        for (const more of all(where, ".table > p > button")) more.click();
        for (const link of all(where, "[data-events]")) found.set(link.dataset.events, link);
      };
      collect(view);
      collect("aside");
      const openers = all(view, "[data-opens]");
      // Opening a panel is faster while the view is out of sight.
      document.querySelector("main").hidden = true;
      for (const opener of openers) {
        opener.dispatchEvent(new MouseEvent("click"));
        collect("aside");
      }
      document.querySelector("main").hidden = false;
      return [...found].map(([key, link]) => {
        link.click();
        const figure = (link.closest("tr") ?? link).querySelector(".figure").textContent;
        return { key, figure, bar: document.querySelector(".matches output").textContent };
      });
    });
    await this.page.evaluate(() => delete history.pushState && delete history.replaceState);
    return links;
  }

  async press(...keys) {
    for (const key of keys) await this.page.keyboard.press(key);
  }

  /** The stretch that the timeline shows. */
  async shown() {
    const [span, start] = (await this.page.locator(".shown").textContent()).split(" from ").map(ns);
    return { span, start };
  }

  /** Selects the first match, and returns how many there are. */
  async search(query) {
    await this.page.locator(".timeline input").fill(query);
    await this.press("Enter");
    return this.matches();
  }

  async matches() {
    const text = await this.page.locator(".matches output").textContent();
    return Number(text.match(/([\d,]+) match(es)?(,|$)/)[1].replaceAll(",", ""));
  }

  title() {
    return this.panel.locator("h2").textContent();
  }

  /** The side panel's names and values. Of two with one name, it has the first. */
  facts() {
    return this.panel.locator("dt").evaluateAll((names) =>
      Object.fromEntries(names.reverse().map((name) => [name.textContent, name.nextSibling.textContent])));
  }

  section(title) {
    return this.panel.getByRole("region", { name: title, exact: true });
  }

  rows(holder = this.view) {
    return holder.locator("tbody tr").evaluateAll((rows) =>
      rows.map((row) => [...row.cells].map((cell) => cell.textContent)));
  }

  /** A point of the timeline, given in parts of its width and in pixels from its top. */
  async point(across, y) {
    const box = await this.canvas.boundingBox();
    return [box.x + across * box.width, box.y + y];
  }

  async drag(from, to, y) {
    const { mouse } = this.page;
    await mouse.move(...await this.point(from, y));
    await mouse.down();
    await mouse.move(...await this.point(to, y), { steps: 2 });
    await mouse.up();
  }

  /** Moves the mouse down the timeline until the tooltip has `text`, and returns that point. */
  async pointAt(text, across) {
    const box = await this.canvas.boundingBox();
    for (let y = 75; y < box.height; y += 15) {
      const point = [box.x + across * box.width, box.y + y];
      await this.page.mouse.move(...point);
      if (await this.page.locator(".tooltip:visible", { hasText: text }).count() > 0) return point;
    }
    assert.fail(`no tooltip has ${text}`);
  }

  /** The opacity of each text that the timeline draws after a key. */
  async labelsAfter(key) {
    await this.canvas.evaluate((canvas) => {
      canvas.labels = {};
      const context = canvas.getContext("2d");
      context.fillText = (text) => canvas.labels[text] = context.globalAlpha;
    });
    await this.canvas.press(key);
    await this.pixels();
    return this.canvas.evaluate((canvas) => canvas.labels);
  }

  /** Follows the link of one of a report's findings. */
  async showFinding(report, id) {
    const position = report.findings.findIndex((finding) => finding.id === id);
    assert.ok(position >= 0, `the report has no ${id}`);
    await this.go("Summary");
    await this.view.locator(".findings li").nth(position).locator("[data-events]").click();
  }

  /** How many of the timeline's pixels have the colour of each entry of its legend. */
  pixels() {
    return this.canvas.evaluate(async (canvas) => {
      await new Promise((painted) => requestAnimationFrame(() => requestAnimationFrame(painted)));
      const copy = Object.assign(document.createElement("canvas"), { width: canvas.width, height: canvas.height });
      copy.getContext("2d").drawImage(canvas, 0, 0);
      const pixels = new Uint32Array(copy.getContext("2d").getImageData(0, 0, copy.width, copy.height).data.buffer);
      return Object.fromEntries([...document.querySelectorAll(".timeline .legend .swatch")].map((swatch) => {
        const colour = [...getComputedStyle(swatch).backgroundColor.match(/\d+/g), 255];
        const [wanted] = new Uint32Array(Uint8Array.from(colour).buffer);
        return [swatch.parentNode.textContent, pixels.reduce((sum, pixel) => sum + (pixel === wanted), 0)];
      }));
    });
  }
}
