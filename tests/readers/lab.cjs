// Starts the JupyterLab on PATH in the current folder, runs a profiled cell in it, and looks at the report.
const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const { randomUUID } = require("node:crypto");
const { copyFileSync, readFileSync, writeFileSync } = require("node:fs");
const { resolve } = require("node:path");
const { setTimeout: sleep } = require("node:timers/promises");
const { chromium } = require("playwright-core");

const CELLS = ["%load_ext scoville\nimport time", "%%scoville --waits --measure wall\ntime.sleep(0.3)\nsum(n * n for n in range(3_000_000));"];
const IS_PAINTED = `[...document.querySelectorAll("#lanes canvas")].some((canvas) =>
  canvas.width > 100 && canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean))`;
// The page says "idle" before its kernel has answered, and a cell that is run then can be lost.
const IS_CONNECTED = `(() => {
  const panel = window.jupyterapp?.shell.currentWidget;
  const kernel = panel?.sessionContext?.session?.kernel;
  return panel?.sessionContext?.isReady && kernel?.connectionStatus === "connected" && kernel.status === "idle" &&
    panel.model.getMetadata("language_info")?.version;
})()`;

/** @param {import("node:child_process").ChildProcess} server */
function addressOf(server) {
  return new Promise((done, fail) => {
    let said = "";
    server.stderr.on("data", (part) => {
      const address = /http:\/\/127\.0\.0\.1:[1-9]\d*(?=\/)/.exec((said += part));
      if (address) done(address[0]);
    });
    server.on("exit", () => fail(new Error(said)));
  });
}

/** @type {(page: import("playwright-core").Page, address: string, token: string) => Promise<void>} */
async function use(page, address, token) {
  await page.goto(`${address}/lab/tree/cell.ipynb?token=${token}`);
  await page.waitForFunction(IS_CONNECTED);
  await page.evaluate('void jupyterapp.commands.execute("notebook:run-all-cells")');
  const frame = await (await page.waitForSelector('iframe[title="scoville"]')).contentFrame();
  await frame.waitForSelector("body[data-ready]");
  await frame.waitForFunction(IS_PAINTED);
  assert.equal(await frame.inputValue("#measure"), "wall");
  await frame.selectOption("#measure", "elapsed");
  assert.match(await frame.locator("#mine").innerText(), /In \[2\]:2\s+time.sleep\(0.3\)/);
  assert.ok(await page.locator(".scoville-untrusted").isHidden());

  // An edit from outside leaves the notebook without its signature.
  await page.evaluate('jupyterapp.commands.execute("docmanager:save").then(() => {})');
  while (!readFileSync("cell.ipynb", "utf8").includes("iframe")) await sleep(100);
  copyFileSync("cell.ipynb", "shared.ipynb");
  writeFileSync("shared.ipynb", readFileSync("shared.ipynb", "utf8").replace("import time", "import os, time"));
  await page.evaluate('jupyterapp.commands.execute("docmanager:open", { path: "shared.ipynb" }).then(() => {})');
  await page.locator("p:visible", { hasText: "Trust this notebook" }).waitFor();
}

async function main() {
  const cells = CELLS.map((source, id) => ({ cell_type: "code", id: `${id}`, source, metadata: {}, outputs: [], execution_count: null }));
  const metadata = { kernelspec: { name: "python3", display_name: "Python 3" } };
  writeFileSync("cell.ipynb", JSON.stringify({ nbformat: 4, nbformat_minor: 5, metadata, cells }));
  const [token, home] = [randomUUID(), resolve("home")];
  const options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--expose-app-in-browser", `--IdentityProvider.token=${token}`];
  const offline = ["--LabApp.news_url=", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate", "--LabApp.extension_manager=readonly"];
  const server = spawn("jupyter-lab", [...options, ...offline], { env: { ...process.env, HOME: home }, stdio: ["ignore", "ignore", "pipe"] });
  try {
    const address = await addressOf(server);
    const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu"] });
    try {
      const page = await browser.newPage({ viewport: { width: 1280, height: 1400 } });
      page.setDefaultTimeout(120_000);
      await use(page, address, token);
    } finally {
      await browser.close();
    }
  } finally {
    server.kill();
  }
}

main();
