// report.cjs SCENE FILE: clicks through an HTML report. tests/views/html.rs says what each scene's file holds.
const assert = require("node:assert/strict");
const { readFile } = require("node:fs/promises");
const withReport = require("./browser.cjs");

/** @typedef {import("playwright-core").Page} Page */

/** @type {(page: Page, selector: string, pattern: RegExp) => Promise<void>} */
const shows = async (page, selector, pattern) => assert.match(await page.locator(selector).first().innerText(), pattern);
/** @type {(page: Page, name: string) => Promise<void>} */
const tab = (page, name) => page.getByRole("tab", { name }).click();
/** @type {(page: Page, ...keys: string[]) => Promise<void>} */
const press = async (page, ...keys) => {
  for (const key of keys) await page.keyboard.press(key);
};
/** @type {(page: Page, pattern: RegExp) => Promise<void>} */
const isOnBar = async (page, pattern) => assert.match(await page.getAttribute(".flame .cursor", "aria-label"), pattern);
/** @type {(page: Page, row: number, x: number) => Promise<void>} */
const clickBar = async (page, row, x) => {
  const box = await page.locator(".flame canvas").boundingBox();
  await page.mouse.click(box.x + box.width * x, box.y + 21 * row + 10);
};
/** @type {(page: Page, from: number, to: number) => Promise<void>} */
const drag = async (page, from, to) => {
  const box = await page.locator("#lanes canvas").first().boundingBox();
  await page.mouse.move(box.x + box.width * from, box.y + 5);
  await page.mouse.down();
  await page.mouse.move(box.x + box.width * to, box.y + 5);
  await page.mouse.up();
};
/** @type {(page: Page) => Promise<string[]>} */
const edges = async (page) => (await Promise.all(["#from", "#to"].map((id) => page.inputValue(id)))).map((edge) => Number(edge).toFixed(2));
/** @type {(page: Page, id: string, text: string) => Promise<void>} */
const type = async (page, id, text) => {
  await page.fill(id, text);
  await page.keyboard.press("Tab");
};
/** @type {(page: Page) => Promise<void>} */
const reload = async (page) => {
  await page.reload();
  await page.waitForSelector("body[data-ready]");
};
/** @type {(page: Page, selector: string) => Promise<void>} */
const isInWindow = async (page, selector) => {
  const box = await page.locator(selector).first().boundingBox();
  assert.ok(box.y >= 0 && box.y + box.height <= page.viewportSize().height, `${selector} is at ${box.y}`);
};

/** @type {Record<string, (page: Page, milliseconds: number) => Promise<void>>} */
const scenes = {
  async made(page) {
    await shows(page, "#total", /^1.15 s of CPU time, 1,150 samples/);
    await shows(page, "tbody tr", /43.5%\s+500.0 ms\s+work\s+app.py:6/);
    await shows(page, "#findings .finding", /<\/script><img src=x onerror=.*\\u\{1b\}\[2J/);
    for (const name of ["Flame graph", "Top-down", "Bottom-up", "Source", "Overview"]) {
      await tab(page, name);
      if (name === "Flame graph") await page.locator(".flame .cursor").focus().then(() => press(page, "ArrowDown", "ArrowDown", "ArrowRight"));
      await shows(page, "#view", /<\/script><img/);
      assert.equal(await page.locator("img").count(), 0);
    }

    await page.locator("#lanes").getByRole("button", { name: "main 10" }).click();
    await shows(page, "#total", /^650.0 ms/);
    const box = await page.locator("#lanes canvas").first().boundingBox();
    await page.mouse.move(box.x + box.width * 0.55, box.y + 5);
    await shows(page, "#tip", /sleep in main \(app.py:9\)/);
    await page.mouse.down();
    await page.mouse.move(box.x + box.width + 5, box.y + 5);
    await page.mouse.up();
    await shows(page, "#total", /^250.0 ms/);
    await page.selectOption("#measure", "wait");
    await shows(page, "tbody tr", /100.0%\s+1(4[89]|5[01])\.\d ms\s+main\s+app.py:9\s+sleep\(\)\s+\[sleep\]/);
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
    await clickBar(page, 2, 0.1);
    await isOnBar(page, /^parse, 400.0 ms \(34.8%\)/);
    await shows(page, 'tr[aria-current="true"]', /34.8%\s+34.8%\s+3\s+y \+= x/);
    await shows(page, 'tr[data-line="2"]', /34.8%\s+2\s+for x in xs/);
    await press(page, "Escape", "ArrowDown", "ArrowRight", "Enter");
    await isOnBar(page, /^work/);
    await page.click("h1");
    await press(page, "Escape");
    await isOnBar(page, /^all/);

    await page.keyboard.press("3");
    await shows(page, "tbody tr", /56.5%\s+650.0 ms\s+▾\s*main/);
    await page.keyboard.press("4");
    for (const key of ["ArrowDown", "ArrowRight", "ArrowDown"]) await page.keyboard.press(key);
    await shows(page, "tr:focus", /34.8%\s+400.0 ms\s+34.8%\s+main\s+app.py:8/);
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
    for (const [from, to] of [["0.1", "0.2"], ["0,3", "400 ms"]]) {
      await type(page, "#from", from);
      await type(page, "#to", to);
    }
    await page.click("#theme");
    await reload(page);
    assert.deepEqual([await edges(page), await opened(), await page.getAttribute("html", "data-theme")], [["0.30", "0.40"], 1, "dark"]);
    await page.fill("#search", "main");
    await shows(page, "tbody tr", /0.0%\s+0.0 ms\s+100.0%\s+main/);
    const total = await page.innerText("#total");

    await reload(page);
    assert.deepEqual([await page.innerText("#total"), await page.inputValue("#search")], [total, "main"]);
    await shows(page, '[aria-selected="true"]', /Bottom-up/);
    await page.goBack();
    await page.waitForFunction('document.getElementById("search").value === ""');
    assert.equal(await page.inputValue("#thread"), "0");
    await page.click("#reset");
    await page.getByRole("button", { name: "total" }).click();
    await reload(page);
    await shows(page, "tbody tr", /^56.5%\s+650.0 ms\s+main/);

    await tab(page, "Flame graph");
    await clickBar(page, 2, 0.1);
    await reload(page);
    await isOnBar(page, /^parse/);
    await page.goBack();
    await page.waitForSelector(".flame:not(.zoomed)");

    await page.setViewportSize({ width: 1280, height: 400 });
    await tab(page, "Overview");
    await page.mouse.wheel(0, 200);
    await page.waitForURL(/scroll=200/);
    await reload(page);
    assert.equal(await page.evaluate("scrollY"), 200);
    await shows(page, "#threads", /ready[^]*\s5.0%\s/);
    await page.getByRole("button", { name: "app.py:6", exact: true }).first().click();
    await isInWindow(page, 'tr[aria-current="true"]');
  },

  async search(page) {
    const finds = async (text, pattern) => {
      await page.fill("#search", text);
      await shows(page, "#matches", pattern);
    };
    await finds(`onerror="document.title='broken'">;&amp; ]]> `, /100.0%/);
    await finds("parse ", /Matches hold 34.8%/);
    await finds("y += x", /in lines hold 34.8%/);
    await finds("worker", /in threads and commands hold 43.5%/);
    await finds("no such thing", /Nothing matches/);
    // The line that is charged lies below the match.
    await finds("main", /Matches hold 56.5%/);
    await shows(page, "#mine tbody tr", /34.8%\s+400.0 ms\s+parse\s+app.py:3/);
    await finds("app.py:10", /Matches hold 21.7%/);
    await page.press("#search", "Enter");
    await shows(page, 'tr[aria-current="true"].found', /10\s+odd\(\)/);

    await tab(page, "Top-down");
    await page.fill("#search", "pars");
    assert.equal(await page.locator("tbody tr").count(), 2);
    await page.press("#search", "Enter");
    await shows(page, "tr:focus", /parse/);
    await tab(page, "Flame graph");
    await page.press("#search", "Enter");
    await shows(page, "#hint", /^parse · 400.0 ms \(34.8%\)/);
    await page.selectOption("#measure", "wait");
    await finds("[sleep]", /Matches hold 37.5%/);
  },

  async focus(page) {
    await tab(page, "Bottom-up");
    await page.getByRole("button", { name: "Focus on parse" }).click();
    await shows(page, "#total", /^400.0 ms/);
    await shows(page, "#focus", /parse\s+34.8% of 1.15 s/);
    await tab(page, "Top-down");
    await shows(page, "tbody tr", /100.0%\s+400.0 ms\s+100.0%\s+parse/);
    await page.click("#neighbours");
    await shows(page, "#callers tbody tr", /100.0%\s+400.0 ms\s+main\s+app.py:8/);
    await page.locator("#callers .function button").click();
    await shows(page, "#callees tbody tr", /61.5%\s+400.0 ms\s+parse/);
    await tab(page, "Source");
    await page.click('tr[data-line="10"]');
    await page.getByRole("button", { name: "Focus on line 10" }).click();
    await reload(page);
    await shows(page, "#total", /^250.0 ms/);
    await page.click("#unfocus");
    await shows(page, "#total", /^1.15 s/);
  },

  async zoomed(page) {
    await drag(page, 0.1, 0.3);
    await page.click("#zoom");
    await drag(page, 0.5, 1);
    assert.deepEqual(await edges(page), ["0.20", "0.30"]);
    await drag(page, 0.5, 0.5);
    await reload(page);
    assert.deepEqual(await edges(page), ["0.10", "0.30"]);
    await page.press("#to", "ArrowDown");
    assert.equal(Number(await page.inputValue("#to")).toFixed(3), "0.298");
    await type(page, "#to", "0.9");
    await drag(page, 0.5, 1);
    assert.deepEqual(await edges(page), ["0.50", "1.00"]);
  },

  async causes(page) {
    await shows(page, "#total", /of elapsed time/);
    await shows(page, "#mine tbody", /^[^\n]*\s+add_by_column\s+native.c:24[^]*strided-access .*16 KiB[^]*Fix: .*swapping the loops/);
    await isInWindow(page, "#mine .cause");
    await tab(page, "Source");
    await shows(page, 'tr[aria-current="true"] + .cause', /strided-access/);
    assert.equal(await page.locator(".machine .jump.back").count(), 1);
    const hot = await page.locator(".machine tr").count();
    await page.getByRole("button", { name: "Whole function" }).click();
    await reload(page);
    assert.ok((await page.locator(".machine tr").count()) > hot);
  },

  async native(page) {
    await page.selectOption("#measure", "cpu");
    await page.fill("#search", "libc.so");
    await shows(page, "#matches", /Matches hold (9\d|100)/);
    await page.fill("#search", "");
    await page.locator("tbody tr", { hasText: "HOT75" }).first().locator(".where button").click();
    await shows(page, 'tr[aria-current="true"]', /\d%.*HOT75/s);
    await shows(page, ".machine", /\d%/);
    console.log(await page.innerText("#total"));
  },

  async holder(page) {
    assert.equal(await page.getByText("unknown-holder").count(), 0);
    await page.selectOption("#measure", "blocking");
    await shows(page, "#findings", /unknown-holder/);
  },

  async crowd(page) {
    await shows(page, "#threads tbody tr", /^busy/);
    await isInWindow(page, '#lanes [aria-label^="busy"]');
    await page.selectOption("#thread", { index: 100 });
    const [lane, lanes] = await Promise.all(['#lanes [aria-pressed="true"]', "#lanes"].map((it) => page.locator(it).boundingBox()));
    assert.ok(lane.y >= lanes.y && lane.y + lane.height <= lanes.y + lanes.height + 1);
    const tail = await page.locator('#lanes [aria-pressed="true"] .tail').boundingBox();
    assert.ok(tail.width > 0 && tail.x + tail.width <= lane.x + lane.width);
  },

  async pool(page) {
    await shows(page, "#legend", /critical path/);
    const red = await page.evaluate(`[...document.querySelectorAll("#lanes canvas")].reduce((sum, canvas) => {
      const { data } = canvas.getContext("2d").getImageData(0, 20, canvas.width, 1);
      return sum + data.filter((value, at) => at % 4 === 0 && value > 150 && data[at + 1] < 80).length / canvas.width;
    }, 0)`);
    assert.ok(red > 0.7, `the critical path is drawn along ${red} of the run`);
    await page.selectOption("#measure", "cpu");
    await shows(page, "#mine tbody", /on other threads/);
  },

  /** The heap's curve has the peak of the tables, and holds its level while the program sleeps. */
  async curve(page) {
    await page.selectOption("#measure", "peak");
    const [peak] = /^[\d.]+ MiB/.exec(await page.innerText("#total"));
    await shows(page, "#memory", new RegExp(`heap\\s+peak ${peak}`));
    const box = await page.locator("#memory canvas").first().boundingBox();
    const levels = new Set();
    for (let step = 1; step < 50; step++) {
      await page.mouse.move(box.x + (box.width * step) / 50, box.y + 5);
      levels.add(/(\d+)\.\d MiB/.exec(await page.innerText("#tip"))?.[1]);
    }
    console.log([...levels].filter(Boolean).join(" "));
  },

  async vips(page) {
    await shows(page, "#threads", /memory\s+peak[^]*MiB/);
    await shows(page, "tbody tr", /1.86 s\s+vips__semaphore_downn_until::\s*wait/);
    await shows(page, "#memory", /peak 15.9 MiB/);
    await tab(page, "Flame graph");
    await page.fill("#search", "vips_worker_work_unit::u");
    await page.press("#search", "Enter");
    await press(page, "ArrowDown");
    await isOnBar(page, /^vips_/);
  },

  async cython(page) {
    await shows(page, "thead", /Python/);
    await page.getByRole("button", { name: "Generated C" }).click();
    await shows(page, "#view", /PyFloat_FromDouble/);
  },

  async phases(page) {
    await page.selectOption("#measure", "peak");
    for (const [from, to, peak] of [[0.1, 0.15, /^64.0 MiB/], [0.37, 0.42, /^0 B/], [0.37, 0.95, /^16.0 MiB/]]) {
      await drag(page, from, to);
      await shows(page, "#total", peak);
    }
    await shows(page, "tbody tr", /100.0%\s+16.0 MiB\s+phases/);
  },

  async asm(page) {
    await shows(page, 'tr[aria-current="true"]', /HOT75/);
    await shows(page, ".machine", /\d%/);
  },

  async cut(page) {
    await shows(page, "#cut", /ends early/);
    const whole = await readFile(process.argv[3], "utf8");
    for (const end of [whole.indexOf("page/flame.js"), whole.length - 400]) {
      const other = await page.context().browser().newPage();
      await other.setContent(whole.slice(0, end));
      await other.getByText(/cut short/).waitFor();
    }
  },

  async framed(page) {
    const frame = page.frameLocator("iframe");
    await frame.getByRole("button", { name: "In [2]:4", exact: true }).first().click();
    await shows(frame, 'tr[aria-current="true"]', /HOT75/);
  },

  async ranks(page) {
    await shows(page, "#view", /Imbalance: outside MPI, rank 1 is/);
  },

  /** For the benchmark: until the first view, and then from each action until the next frame. */
  async timed(page, milliseconds) {
    const timed = (code) => page.evaluate(`new Promise((done) => requestAnimationFrame(() => {
      const began = performance.now();
      ${code};
      setTimeout(() => done(Math.round(performance.now() - began)));
    }))`);
    const said = [`${milliseconds} ms`];
    for (const view of ["overview", "flame", "down", "up", "source"]) {
      const times = [await timed(`document.getElementById("tab-${view}").click()`)];
      for (const text of ["l", "le", "lef", "left", "e", "b", "branching.c:1", ""]) {
        times.push(await timed(`{ const box = document.getElementById("search"); box.value = "${text}"; box.dispatchEvent(new Event("input")); }`));
      }
      said.push(`${view} opens in ${times[0]} ms, and its slowest keystroke takes ${Math.max(...times.slice(1))} ms`);
    }
    await tab(page, "Flame graph");
    const zooms = [];
    for (let step = 0; step < 10; step++) {
      await page.locator(".flame .cursor").press("ArrowDown");
      zooms.push(await timed('document.querySelector(".flame .cursor").click()'));
    }
    console.log([...said, `the slowest of ten zooms takes ${Math.max(...zooms)} ms`].join("\n  "));
  },
};

withReport(process.argv[3], scenes[process.argv[2]]);
