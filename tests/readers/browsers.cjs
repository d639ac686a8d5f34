// Chromium and Firefox, through one driver.
const { pathToFileURL } = require("node:url");
const puppeteer = require("puppeteer-core");

const timeout = 120_000;

/** @param {string} browser */
exports.launch = (browser) => {
  const args = ["--disable-gpu", ...(process.getuid?.() === 0 ? ["--no-sandbox"] : [])];
  const options = browser === "firefox" ? { browser, executablePath: process.env.FIREFOX } : { executablePath: process.env.CHROMIUM, args };
  return puppeteer.launch({ ...options, timeout });
};

/**
 * @param {import("puppeteer-core").Browser} launched
 * @param {string} file
 * @param {string} address
 * @param {number} width
 */
exports.open = async (launched, file, address, width) => {
  const page = await launched.newPage();
  await page.setViewport({ width, height: 800 });
  await page.goto(`${pathToFileURL(file).href}#${address}`, { timeout });
  await page.waitForSelector("body[data-ready]", { timeout });
  return page;
};
