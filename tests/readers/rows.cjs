// rows.cjs BROWSER FILE ADDRESS...: prints as JSON what each view of a report shows at each address.
const { launch, open } = require("./browsers.cjs");

/** Runs in the page. */
const READ = `(() => {
  const textOf = (cell) => {
    const name = cell.querySelector(".name");
    return name ? cell.textContent.replace(name.textContent, () => name.title) : cell.textContent;
  };
  const rows = (selector) => [...document.querySelectorAll(selector)].map((row) => [...row.cells].map(textOf));
  const view = (id) => document.getElementById("tab-" + id).click();
  const seen = { from: document.getElementById("from").value, to: document.getElementById("to").value };
  for (const id of ["mine", "lines", "phases"]) seen[id] = rows("#" + id + " tbody tr:not(.cause)");
  view("flame");
  const cursor = document.querySelector(".flame .cursor");
  const move = (key) => {
    const before = cursor.style.cssText;
    cursor.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    return cursor.style.cssText !== before;
  };
  // Row by row: to its last bar, and back to the last that has a bar below it.
  seen.flame = [];
  for (let isDeeper = true; isDeeper; ) {
    while (move("ArrowLeft"));
    do seen.flame.push([cursor.ariaLabel]); while (move("ArrowRight"));
    while (!(isDeeper = move("ArrowDown")) && move("ArrowLeft"));
  }
  view("down");
  seen.down = rows("tr[aria-level='1']");
  view("up");
  seen.up = [...document.querySelectorAll("tr[aria-level='1']")].map((row) => [0, 2].map((at) => row.cells[at].textContent).concat(row.querySelector(".name").title));
  view("source");
  seen.source = rows("tr[aria-current='true']");
  return seen;
})()`;

async function main() {
  const [browser, file, ...addresses] = process.argv.slice(2);
  const launched = await launch(browser);
  try {
    const seen = [];
    for (const address of addresses) {
      const page = await open(launched, file, address, 1280);
      seen.push(await page.evaluate(READ));
      await page.close();
    }
    console.log(JSON.stringify(seen));
  } finally {
    await launched.close();
  }
}

main();
