// report.cjs SCENE FILE: clicks through an HTML report. tests/html.rs says what each scene's file holds.
const assert = require("node:assert/strict");
const { readFile } = require("node:fs/promises");
const withReport = require("./browser.cjs");

/** @typedef {import("playwright-core").Page} Page */

/** @type {(page: Page, selector: string, pattern: RegExp) => Promise<void>} */
const shows = async (page, selector, pattern) => assert.match(await page.locator(selector).first().innerText(), pattern);
/** @type {(page: Page, name: string) => Promise<void>} */
const tab = (page, name) => page.getByRole("tab", { name }).click();
/** @type {(page: Page, name: string) => import("playwright-core").Locator} */
const bar = (page, name) => page.locator(`.flame [aria-label^="${name},"]`);

/** @type {Record<string, (page: Page, milliseconds: number) => Promise<void>>} */
const scenes = {
  async made(page) {
    await shows(page, "#total", /^1.15 s of CPU time, 1,150 samples/);
    await shows(page, "tbody tr", /43.5%\s+500.0 ms\s+work\s+app.py:6/);
    await page.click("#findings summary");
    await shows(page, "#findings .finding", /<\/script><img src=x onerror=.*\\u\{1b\}\[2J/);
    for (const name of ["Flame graph", "Top-down", "Bottom-up", "Source", "Overview"]) {
      await tab(page, name);
      await shows(page, "#view", /<\/script><img/);
      assert.equal(await page.locator("img").count(), 0);
    }

    await page.getByRole("button", { name: "main 10" }).click();
    await shows(page, "#total", /^650.0 ms/);
    const box = await page.locator("#lanes canvas").first().boundingBox();
    await page.mouse.move(box.x + box.width * 0.55, box.y + 5);
    await shows(page, "#tip", /sleep in main \(app.py:9\)/);
    await page.mouse.down();
    await page.mouse.move(box.x + box.width + 5, box.y + 5);
    await page.mouse.up();
    await shows(page, "#total", /^250.0 ms/);
    await page.selectOption("#measure", "wait");
    await shows(page, "tbody tr", /100.0%\s+1(4[89]|5[01])\.\d ms\s+main\s+app.py:9/);
    await page.click("#zoom");
    await page.click("#reset");
    await shows(page, "#total", /^800.0 ms of waiting/);
    await page.selectOption("#measure", "alloc");
    await shows(page, "tbody tr", /3.0 MiB\s+parse/);
    await page.selectOption("#measure", "cpu");

    await tab(page, "Flame graph");
    await page.keyboard.press("/");
    await page.keyboard.type("PARS");
    await shows(page, "#matches", /Matches hold 34.8%/);
    await page.fill("#search", "");
    await bar(page, "parse").click();
    assert.equal(await bar(page, "work").count(), 0);
    await shows(page, 'tr[aria-current="true"]', /34.8%\s+34.8%\s+3\s+y \+= x/);
    await shows(page, 'tr[data-line="2"]', /34.8%\s+2\s+for x in xs/);
    for (const key of ["Escape", "ArrowDown", "ArrowRight", "Enter"]) await page.keyboard.press(key);
    await shows(page, ".flame .chosen", /^work/);

    await page.keyboard.press("3");
    await shows(page, "tbody tr", /56.5%\s+650.0 ms\s+▾main/);
    await page.keyboard.press("4");
    await page.locator("tbody tr").first().focus();
    for (const key of ["ArrowDown", "ArrowRight", "ArrowDown"]) await page.keyboard.press(key);
    await shows(page, "tr:focus", /34.8%\s+400.0 ms\s+34.8%\s+▸?main\s+app.py:8/);
    await page.keyboard.press("Enter");
    await shows(page, 'tr[aria-current="true"]', /8\s+parse\(\)/);

    const background = () => page.evaluate("getComputedStyle(document.body).backgroundColor");
    const light = await background();
    await page.click("#theme");
    assert.notEqual(await background(), light);
  },

  async address(page) {
    await tab(page, "Bottom-up");
    await page.locator("tbody tr", { hasText: "parse" }).locator(".twist").click();
    const opened = () => page.locator('tr[aria-level="2"]', { hasText: "main" }).count();
    await page.selectOption("#thread", "0");
    for (const [from, to] of [["0.1", "0.2"], ["0.3", "0.4"]]) {
      for (const [id, text] of [["#from", from], ["#to", to]]) {
        await page.fill(id, text);
        await page.keyboard.press("Tab");
      }
    }
    const edges = async () => (await Promise.all(["#from", "#to"].map((id) => page.inputValue(id)))).map((edge) => Number(edge).toFixed(2));
    assert.deepEqual(await edges(), ["0.30", "0.40"]);
    assert.equal(await opened(), 1);
    await page.fill("#search", "main");
    await shows(page, "tbody tr", /0.0%\s+0.0 ms\s+100.0%\s+main/);
    const total = await page.innerText("#total");

    await page.reload();
    await page.waitForSelector("body[data-ready]");
    assert.deepEqual([await edges(), await page.innerText("#total"), await page.inputValue("#search")], [["0.30", "0.40"], total, "main"]);
    await shows(page, '[aria-selected="true"]', /Bottom-up/);
    await page.goBack();
    await page.waitForFunction('document.getElementById("search").value === ""');
    assert.equal(await page.inputValue("#thread"), "0");

    await page.click("#reset");
    await tab(page, "Top-down");
    await page.fill("#search", "onerror=\"document.title='broken'\">;&amp; ]]> ");
    await shows(page, "#matches", /100.0%/);
    await page.fill("#search", "pars");
    assert.equal(await page.locator("tbody tr").count(), 2);
    await tab(page, "Source");
    await shows(page, 'tr[aria-current="true"] mark', /y \+= x/);
    await tab(page, "Flame graph");
    await page.press("#search", "Enter");
    await shows(page, ".flame .chosen", /^parse/);
    await shows(page, "#hint", /^parse · 400.0 ms \(34.8%\)/);
    await page.fill("#search", "");
    await tab(page, "Overview");
    await shows(page, "#threads", /ready[^]*\s5.0%\s/);
  },

  async causes(page) {
    await shows(page, "#reasons", /native.c:24: strided-access .*16 KiB/);
  },

  async native(page) {
    await page.fill("#search", "libc.so");
    await shows(page, "#matches", /Matches hold (9\d|100)/);
    await page.fill("#search", "");
    await page.locator("tbody tr", { hasText: "HOT75" }).first().getByRole("button").click();
    await shows(page, 'tr[aria-current="true"]', /\d%.*HOT75/s);
    await page.getByRole("button", { name: "Assembly" }).click();
    assert.ok((await page.locator("tr.detail", { hasText: "%" }).count()) > 0);
    console.log(await page.innerText("#total"));
  },

  async vips(page) {
    await shows(page, "#threads", /memory\s+peak[^]*MiB/);
    await shows(page, "tbody tr", /1.86 s\s+vips__semaphore_downn_until::wait/);
    await shows(page, "#memory", /peak 15.9 MiB/);
    await tab(page, "Flame graph");
    await bar(page, "vips_worker_work_unit::u").click();
    assert.equal(await bar(page, "vips_sequential_generate::wait").count(), 1);
  },

  async cython(page) {
    await shows(page, "thead", /Python/);
    await page.getByRole("button", { name: "Generated C" }).click();
    await shows(page, "#view", /PyFloat_FromDouble/);
  },

  async phases(page) {
    await page.selectOption("#measure", "peak");
    const box = await page.locator("#lanes canvas").first().boundingBox();
    for (const [from, to, peak] of [[0.1, 0.15, /^64.0 MiB/], [0.37, 0.42, /^0 B/], [0.37, 0.95, /^16.0 MiB/]]) {
      await page.mouse.move(box.x + box.width * from, box.y + 5);
      await page.mouse.down();
      await page.mouse.move(box.x + box.width * to, box.y + 5);
      await page.mouse.up();
      await shows(page, "#total", peak);
    }
    await shows(page, "tbody tr", /100.0%\s+16.0 MiB\s+phases/);
  },

  async asm(page) {
    await shows(page, 'tr[aria-current="true"]', /HOT75/);
    assert.ok((await page.locator("tr.detail", { hasText: "%" }).count()) > 0);
  },

  async cut(page) {
    await shows(page, "#cut", /ends early/);
    const whole = await readFile(process.argv[3], "utf8");
    for (const end of [whole.indexOf("async function start"), whole.length - 400]) {
      const other = await page.context().browser().newPage();
      await other.setContent(whole.slice(0, end));
      await other.getByText(/cut short/).waitFor();
    }
  },

  async framed(page) {
    const frame = page.frameLocator("iframe");
    await frame.getByRole("button", { name: "In [2]:4" }).first().click();
    await shows(frame, 'tr[aria-current="true"]', /HOT75/);
  },

  async ranks(page) {
    await shows(page, "#view", /Imbalance: outside MPI, rank 1 is/);
  },

  /** For the benchmark: until the first view, then until a flame graph. */
  async timed(page, milliseconds) {
    const began = Date.now();
    await tab(page, "Flame graph");
    await bar(page, "all").waitFor();
    console.log(`${milliseconds} ms, and ${Date.now() - began} ms more for the flame graph`);
  },
};

withReport(process.argv[3], scenes[process.argv[2]]);
