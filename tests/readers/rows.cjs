// rows.cjs BROWSER FILE ADDRESS...: prints as JSON what each view of a report shows at each address.
const { pathToFileURL } = require("node:url");
const puppeteer = require("puppeteer-core");

/** Runs in the page. */
const READ = `(() => {
  const rows = (selector) => [...document.querySelectorAll(selector)].map((row) => [...row.cells].map((cell) => cell.textContent));
  const view = (id) => document.getElementById("tab-" + id).click();
  const seen = { from: document.getElementById("from").value, to: document.getElementById("to").value };
  for (const id of ["mine", "lines", "phases"]) seen[id] = rows("#" + id + " tbody tr");
  view("flame");
  seen.flame = [...document.querySelectorAll(".flame button")].map((bar) => [bar.ariaLabel, bar.style.top]);
  view("down");
  seen.down = rows("tr[aria-level='1']");
  view("up");
  seen.up = [...document.querySelectorAll("tr[aria-level='1']")].map((row) => [0, 2].map((at) => row.cells[at].textContent).concat(row.cells[3].title));
  view("source");
  seen.source = rows("tr[aria-current='true']");
  return seen;
})()`;

async function main() {
  const [browser, file, ...addresses] = process.argv.slice(2);
  const options = browser === "firefox"
    ? { browser, executablePath: process.env.FIREFOX }
    : { executablePath: process.env.CHROMIUM, args: ["--no-sandbox", "--disable-gpu"] };
  const launched = await puppeteer.launch({ ...options, timeout: 120_000 });
  try {
    const seen = [];
    for (const address of addresses) {
      const page = await launched.newPage();
      await page.goto(`${pathToFileURL(file).href}#${address}`, { timeout: 120_000 });
      await page.waitForSelector("body[data-ready]", { timeout: 120_000 });
      seen.push(await page.evaluate(READ));
      await page.close();
    }
    console.log(JSON.stringify(seen));
  } finally {
    await launched.close();
  }
}

main();
