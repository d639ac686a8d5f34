// Opens 50 pages in headless Chromium, each in a process of its own, and prints how many worked.
// The arguments are Chromium's.
const { chromium } = require("playwright-core");

async function main() {
  const args = ["--disable-gpu", ...process.argv.slice(2)];
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args });
  let worked = 0;
  for (let number = 0; number < 50; number++) {
    const page = await browser.newPage();
    await page.goto(`data:text/html,<script>let n = 0; while (n < 2e7) n++; document.title = n + ${number}</script>`);
    if ((await page.title()) === String(2e7 + number)) worked++;
    await page.close();
  }
  await browser.close();
  console.log(`${worked} pages`);
}

main();
