// Opens a file in headless Chromium, and fails if the page throws or asks for anything else.
const assert = require("node:assert/strict");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

/**
 * @param {string} file
 * @param {(page: import("playwright-core").Page, milliseconds: number) => Promise<void>} use
 */
module.exports = async function withReport(file, use) {
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu"] });
  try {
    const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
    const [url, faults] = [pathToFileURL(file).href, []];
    page.setDefaultTimeout(60_000);
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
    page.on("request", (request) => request.url() !== url && faults.push(`asked for ${request.url()}`));
    const began = Date.now();
    await page.goto(url);
    try {
      await page.waitForSelector("body[data-ready]");
      await use(page, Date.now() - began);
    } finally {
      assert.deepEqual(faults, []);
    }
  } finally {
    await browser.close();
  }
};
