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

export class Explorer {
  /** Fails if `use` meets a console message, an exception, a dialog or a request for anything but the page. */
  static async open(browser, url, use, colorScheme = "light") {
    const context = await browser.newContext({ viewport: { width: 1400, height: 900 }, colorScheme, offline: true });
    const page = await context.newPage();
    const troubles = [];
    page.on("console", (message) => ["error", "warning"].includes(message.type()) && troubles.push(message.text()));
    page.on("pageerror", (error) => troubles.push(error.stack));
    page.on("dialog", (dialog) => troubles.push(dialog.message()) && dialog.dismiss());
    context.on("request", (request) => request.url().replace(/#.*/, "") !== url &&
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
    this.canvas = page.locator("canvas");
  }

  async go(name) {
    await this.page.locator("nav a", { hasText: name }).click();
    await this.page.locator("nav [aria-current=page]", { hasText: name }).waitFor();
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
    return Number(text.match(/([\d,]+) match(es)?$/)[1].replaceAll(",", ""));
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
    await this.view.locator(".findings li").nth(position).getByRole("button", { name: "Show on the timeline" }).click();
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
