// A file's source with heat and causes beside its lines, and the assembly of the chosen one.
import { assemblyTable, listingOf } from "page/assembly.js";
import { cell, element, fill, tableOf } from "page/dom.js";
import { percent } from "page/format.js";
import { causeText, heatCell } from "page/links.js";
import { hottestSpot, leadingSpot } from "page/spots.js";
import { remembered, sumsBy, totalsBy } from "page/weights.js";

/**
 * By line of a file: its own weight, that under it, and that under the loop which it opens.
 * @param {App} app
 * @param {number} file
 */
function heatOf(app, file) {
  const [{ lines }, { data, tree, textOf, weights }] = [app.data.files[file], app];
  const indexes = new Map(lines.map((line, index) => [line, index]));
  const indexOf = Int32Array.from(data.places, (place, id) => {
    const text = place.file === file && textOf[id];
    return text ? indexes.get(text) ?? -1 : -1;
  });
  const indexAt = (/** @type {number} */ node) => indexOf[tree.place[node]];
  const loopsAround = lines.map(() => /** @type {number[]} */ ([]));
  lines.forEach(({ loopEnd }, loop) => {
    for (let index = loop; lines[index]?.number <= (loopEnd ?? -1); index++) loopsAround[index].push(loop);
  });
  // The loops of one depth never overlap, so each depth takes one pass.
  const loops = new Float64Array(lines.length);
  for (let depth = 0; loopsAround.some((around) => around.length > depth); depth++) {
    const loopOf = indexOf.map((index) => loopsAround[index]?.[depth] ?? -1);
    totalsBy(app, lines.length, (node) => loopOf[tree.place[node]]).forEach((weight, loop) => (loops[loop] += weight));
  }
  return { self: sumsBy(weights.self, lines.length, indexAt), totals: totalsBy(app, lines.length, indexAt), loops };
}

/**
 * @param {App} app
 * @param {number} file
 */
function sourceTable(app, file) {
  const [{ lines, scoreName }, { self, totals, loops }] = [app.data.files[file], heatOf(app, file)];
  const [isScored, isTimed] = [lines.some(({ generated }) => generated), app.data.places.length > 0];
  const headings = [...(isTimed ? ["#self", "#total", "#loop"] : []), ...(isScored ? [`#${scoreName}`] : []), "#line", ""];
  const beside = (/** @type {string} */ style, /** @type {Parameters<typeof cell>[1]} */ content) =>
    element("tr", { class: style }, headings.slice(1).map(() => cell("")), cell("wide", content));
  const rowOf = /** @type {Map<number, HTMLElement>} */ (new Map());
  const rows = lines.flatMap(({ number, text, score, generated }, index) => {
    const row = element("tr", { class: "code", "data-line": number },
      isTimed && [heatCell(app, self[index], 0.7), heatCell(app, totals[index], 0.25), heatCell(app, loops[index], 0)],
      isScored && element("td", { class: "number", style: `background:rgb(var(--score)/${(score ?? 0) / ((score ?? 0) + 10)})` }, score ? `${score}` : ""),
      cell("number faint", `${number}`), cell("wide", text));
    rowOf.set(number, row);
    return [
      ...(index > 0 && lines[index - 1].number + 1 !== number ? [beside("code detail", "⋯")] : []),
      row,
      ...app.measure.causes.filter((cause) => cause.file === file && cause.line === number).map((cause) => beside("cause", causeText(cause))),
      ...(app.state.generated && generated ? [beside("code detail", generated)] : []),
    ];
  });
  return { table: tableOf(isTimed ? "text timed" : "text", headings, rows), rowOf };
}

/**
 * The user's own files first, each with its share.
 * @param {App} app
 */
function fileOptions(app) {
  const { data, tree } = app;
  const totals = totalsBy(app, data.files.length, (node) => data.places[tree.place[node]].file ?? -1);
  const own = new Set(data.places.filter((place) => place.own).map(({ file }) => file));
  const files = [...data.files.keys()].filter((file) => data.files[file].lines.length);
  files.sort((a, b) => Number(own.has(b)) - Number(own.has(a)) || totals[b] - totals[a]);
  return files.map((file) => {
    const [, folder, name] = /^(.*[/\\])?(.*)$/s.exec(data.files[file].path) ?? [];
    return element("option", { value: file }, app.weights.total > 0 && `${percent(app, totals[file])}  `, name, folder && `  in ${folder}`);
  });
}

/**
 * @param {App} app
 * @param {boolean} isDocked Under another view, it scrolls by itself.
 */
export function mountPane(app, isDocked) {
  const { data } = app;
  let spot = /** @type {Spot} */ ({ file: 0, line: 0 });
  const openFile = (/** @type {number} */ file) =>
    app.change({ view: "source", spot: hottestSpot(app, app.weights, (place) => data.places[place].file === file) ?? { file, line: 0 } });
  /** @type {HTMLSelectElement} */
  const picker = element("select", { "aria-label": "File", change: () => openFile(Number(picker.value)) });
  const button = (/** @type {string} */ text, /** @type {() => Partial<State>} */ changes) => element("button", { click: () => app.change(changes()) }, text);
  const assembly = button("Assembly", () => ({ assembly: app.state.assembly === "off" ? "hot" : "off" }));
  const whole = button("Whole function", () => ({ assembly: app.state.assembly === "all" ? "hot" : "all" }));
  const generated = button("Generated C", () => ({ generated: !app.state.generated }));
  const focus = button("", () => ({ focus: spot }));
  const [text, machine] = [element("div", { class: "scroll", tabindex: 0, "aria-label": "Source" }), element("div", { class: "machine", tabindex: 0, "aria-label": "Assembly" })];
  const bar = element("div", { class: "bar pinned" }, picker, focus, assembly, whole, generated);
  const node = element("div", { class: isDocked ? "source docked" : "source" }, bar, element("div", { class: "panes" }, text, machine));

  const listFiles = remembered((/** @type {unknown} */ _) => fill(picker, fileOptions(app)));
  const drawText = remembered((/** @type {number} */ file, /** @type {unknown[]} */ ..._) => {
    const { table, rowOf } = sourceTable(app, file);
    fill(text, table);
    return rowOf;
  });
  const markMatches = remembered((/** @type {Map<number, HTMLElement>} */ rowOf, /** @type {Matches | null} */ matches) => {
    const found = new Set(data.places.filter((place, index) => place.file === spot.file && matches?.places?.[index]).map(({ line }) => line));
    rowOf.forEach((row, line) => row.classList.toggle("found", found.has(line)));
  });
  const drawMachine = remembered((/** @type {string} */ shown, /** @type {unknown[]} */ ..._) => {
    const listing = isDocked ? undefined : listingOf(app, spot);
    machine.hidden = whole.hidden = !listing || shown === "off";
    assembly.hidden = !listing;
    fill(machine, listing && shown !== "off" && assemblyTable(app, listing, spot, shown === "all"));
    machine.scrollTop = (/** @type {HTMLElement | null} */ (machine.querySelector(".hottest") ?? machine.querySelector(".here"))?.offsetTop ?? 0) - machine.clientHeight / 3;
  });
  const choose = remembered((/** @type {HTMLElement | undefined} */ row) => {
    text.querySelector("[aria-current]")?.removeAttribute("aria-current");
    row?.setAttribute("aria-current", "true");
  });
  const reveal = () => {
    const box = text.querySelector("[aria-current]")?.getBoundingClientRect();
    const [pane, covered] = [text.getBoundingClientRect(), machine.getBoundingClientRect()];
    const top = isDocked ? pane.top + 24 : bar.getBoundingClientRect().height + parseFloat(getComputedStyle(bar).top) + 24;
    const bottom = isDocked ? pane.bottom : innerHeight - (covered.left < pane.right - 1 ? covered.height : 0);
    // A cause stands under its line.
    if (box && (box.top < top || box.bottom > bottom - (isDocked ? 0 : 60))) (isDocked ? text : window).scrollBy(0, box.top - top - (bottom - top) / 3);
  };
  const revealOnce = remembered((/** @type {unknown[]} */ ..._) => reveal());

  text.addEventListener("click", ({ target }) => {
    const line = /** @type {HTMLElement} */ (target).closest("tr")?.dataset.line;
    if (line && getSelection()?.isCollapsed) app.change({ spot: { file: spot.file, line: Number(line) } });
  });
  text.addEventListener("keydown", (event) => {
    const [{ lines }, step] = [data.files[spot.file], { ArrowUp: -1, ArrowDown: 1 }[event.key]];
    if (!step) return;
    event.preventDefault();
    const next = lines[lines.findIndex(({ number }) => number === spot.line) + step];
    if (next) app.change({ spot: { file: spot.file, line: next.number } });
  });
  return {
    node,
    reveal,
    /** @param {Spot | null} wanted */
    show(wanted) {
      node.hidden = !wanted;
      if (!wanted) return;
      const { state, weights } = app;
      spot = wanted;
      listFiles(weights);
      picker.value = `${spot.file}`;
      const rowOf = drawText(spot.file, weights, state.generated);
      markMatches(rowOf, app.matches);
      choose(rowOf.get(spot.line));
      drawMachine(state.assembly, spot.file, spot.line, weights);
      [assembly.ariaPressed, whole.ariaPressed, generated.ariaPressed] = [state.assembly !== "off", state.assembly === "all", state.generated].map(String);
      generated.hidden = !data.files[spot.file].lines.some((line) => line.generated);
      focus.textContent = `Focus on line ${spot.line}`;
      focus.hidden = !data.places.some(({ file, line }) => file === spot.file && line === spot.line);
      node.style.setProperty("--bar", `${bar.offsetHeight}px`);
      revealOnce(spot.file, spot.line, state.generated, machine.hidden);
    },
  };
}

/**
 * @param {App} app
 * @returns {View}
 */
export function mountSource(app) {
  const first = app.data.files.findIndex(({ lines }) => lines.length);
  const pane = mountPane(app, false);
  const leading = remembered((/** @type {unknown[]} */ ..._) => leadingSpot(app) ?? (first < 0 ? null : { file: first, line: 0 }));
  const advice = "This profile holds no source. Build with -g, and keep the sources while recording.";
  return {
    node: first < 0 ? element("p", { class: "empty" }, advice) : pane.node,
    update: () => pane.show(app.state.spot ?? leading(app.weights, app.matches)),
    enter: pane.reveal,
    goToMatch() {
      app.change({ spot: leadingSpot(app) ?? app.state.spot });
      pane.reveal();
    },
  };
}
