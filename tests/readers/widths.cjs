// widths.cjs BROWSER FILE: fails unless every view shows its names and lines whole at each width.
const assert = require("node:assert/strict");
const { launch, open } = require("./browsers.cjs");

/** Runs in the page. */
const LOOK = `[...document.querySelectorAll("[role=tab]")].map((tab) => {
  tab.click();
  const isCut = (part) => {
    const [box, cell] = [part, part.closest("td")].map((it) => it.getBoundingClientRect());
    return box.width < 7 || box.right > Math.min(innerWidth, cell.right + 1) || box.height > 80 || part.scrollWidth > part.clientWidth + 1;
  };
  const parts = [...document.querySelectorAll(".rows .own, .rows .where button, .text .wide")].filter((part) => part.textContent.trim());
  const cut = parts.filter(isCut).map((part) => part.textContent);
  return { view: tab.textContent, seen: parts.length, cut, overflows: document.documentElement.scrollWidth > innerWidth };
})`;

async function main() {
  const [browser, file] = process.argv.slice(2);
  const launched = await launch(browser);
  try {
    for (const width of [390, 768, 1024]) {
      const page = await open(launched, file, "", width);
      for (const { view, seen, cut, overflows } of await page.evaluate(LOOK)) {
        assert.deepEqual({ width, view, cut, overflows, isEmpty: !seen }, { width, view, cut: [], overflows: false, isEmpty: view === "Flame graph" });
      }
      await page.close();
    }
  } finally {
    await launched.close();
  }
}

main();
