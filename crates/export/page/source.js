// A file's source with heat in the margin, and its assembly or generated C on demand.
import { cell, element, percent, tableOf } from "./dom.js";
import { addTo, heaviestFirst, placeOf, selfBy, totalsBy } from "./model.js";

/**
 * @param {App} app
 * @param {number | undefined} weight
 * @param {number} glow How strong the colour is for all of the weight.
 */
function heatCell(app, weight = 0, glow = 0) {
  const strength = weight > 0 ? glow * Math.sqrt(weight / app.weights.total) : 0;
  return element("td", { class: "number", style: `background:rgb(var(--heat)/${strength})` }, weight > 0 && percent(app, weight));
}

/**
 * By line of a file, its instructions. Those from elsewhere go with the last line of this file before them.
 * @param {Data} data
 * @param {number} file
 */
function instructionsByLine(data, file) {
  const byLine = /** @type {Map<number, number[]>} */ (new Map());
  let [listing, line] = [-1, -1];
  data.instructions.forEach((one, index) => {
    if (one.listing !== listing) [listing, line] = [one.listing, -1];
    if (one.file === file && one.line !== null) line = one.line;
    if (line >= 0) byLine.set(line, byLine.get(line) ?? []).get(line)?.push(index);
  });
  return byLine;
}

/**
 * @param {App} app
 * @param {Spot} spot
 * @param {Map<number, number[]>} assembly
 */
function sourceRows(app, { file, line: chosen }, assembly) {
  const [{ lines, scoreName }, { details }] = [app.data.files[file], app.data];
  const found = new Set(app.data.places.filter((place, index) => place.file === file && app.matches?.places[index]).map(({ line }) => line));
  const loops = lines.filter(({ loopEnd }) => loopEnd !== null);
  const self = selfBy(app, (place) => (place.file === file ? place.line : null));
  // A loop's key is the negative of its first line.
  const totals = totalsBy(app, ({ file: inFile, line }) =>
    inFile !== file || line === null ? [] : [line, ...loops.filter((loop) => loop.number <= line && line <= (loop.loopEnd ?? 0)).map((loop) => -loop.number)]);
  const isScored = lines.some(({ generated }) => generated);
  const isTimed = app.data.places.length > 0;
  const headings = [...(isTimed ? ["#self", "#total", "#loop"] : []), ...(isScored ? [`#${scoreName}`] : []), "#line", ""];
  const detail = (/** @type {string} */ text, weight = 0) =>
    element("tr", { class: "code detail" }, isTimed && heatCell(app, weight, 0.7),
      element("td", { colspan: headings.length - (isTimed ? 2 : 1) }), cell("wide", text));
  const rows = lines.flatMap(({ number, text, score, generated }, index) => [
    ...(index > 0 && lines[index - 1].number + 1 !== number ? [detail("⋯")] : []),
    element("tr", { class: "code", "aria-current": number === chosen, "data-line": number },
      isTimed && [heatCell(app, self.get(number), 0.7), heatCell(app, totals.get(number), 0.25), heatCell(app, totals.get(-number))],
      isScored && element("td", { class: "number", style: `background:rgb(240 200 0/${((score ?? 0) / ((score ?? 0) + 10)) * 0.7})` }, score ? `${score}` : ""),
      cell("number faint", `${number}`), cell("wide", found.has(number) ? element("mark", {}, text) : text)),
    ...app.data.causes.filter((cause) => cause.file === file && cause.line === number).map(({ clause }) =>
      element("tr", { class: "cause" }, element("td", { colspan: headings.length - 1 }), cell("wide", clause))),
    ...(details.generated && generated ? [detail(generated)] : []),
    ...(details.assembly ? assembly.get(number) ?? [] : []).map((at) =>
      detail(`    ${app.data.instructions[at].address}  ${app.data.instructions[at].text}`, app.weights.instructions[at])),
  ]);
  return tableOf(headings, rows);
}

/**
 * The hottest wanted line whose text is held: the user's own by what `--mine` charges it, or else any by what ran in it.
 * @param {App} app
 * @param {(place: Place, index: number) => boolean} isWanted
 * @returns {Spot | undefined}
 */
export function hottestSpot(app, isWanted) {
  const { data, weights } = app;
  const keyOf = (/** @type {Place} */ { file, line }) => `${file}:${line}`;
  const wanted = data.places.filter((place, index) => place.line !== null && data.files[place.file ?? -1]?.lines.length && isWanted(place, index));
  const charged = /** @type {Map<string, number>} */ (new Map());
  weights.stacks.forEach((weight, stack) => weight > 0 && addTo(charged, keyOf(placeOf(data, data.stacks.mine[stack])), weight));
  const spots = new Map(wanted.map((place) => [keyOf(place), place]));
  const isOwn = (/** @type {[string, number]} */ [key]) => spots.get(key)?.own;
  const ranked = [heaviestFirst(charged).filter(isOwn), heaviestFirst(selfBy(app, keyOf)), heaviestFirst(totalsBy(app, (place) => [keyOf(place)]))];
  const place = spots.get(ranked.flat().find(([key]) => spots.has(key))?.[0] ?? "");
  return place && { file: place.file ?? 0, line: place.line ?? 0 };
}

/**
 * Without a spot, it opens on the hottest match of the search, or on the hottest line.
 * @param {App} app
 * @param {Spot | null} wanted
 */
export function sourcePane(app, wanted) {
  const { data, matches } = app;
  const totals = totalsBy(app, ({ file }) => [file]);
  const own = new Set(data.places.filter((place) => place.own).map(({ file }) => file));
  const files = [...data.files.keys()].filter((file) => data.files[file].lines.length);
  files.sort((a, b) => Number(own.has(b)) - Number(own.has(a)) || (totals.get(b) ?? 0) - (totals.get(a) ?? 0));
  if (!files.length) return element("p", { class: "empty" }, "This profile holds no source. Build with -g, and keep the sources while recording.");
  const choose = (/** @type {number} */ file) => {
    app.change({ tab: "source", spot: hottestSpot(app, (place) => place.file === file) ?? { file, line: 0 } });
    /** @type {HTMLElement | null} */ (document.querySelector('[name="file"]'))?.focus();
  };
  const { details } = data;
  const pane = element("div", { class: "source" });
  const show = (/** @type {Spot} */ spot, focusOn = "") => {
    const options = files.map((file) =>
      element("option", { value: file }, app.weights.total ? `${percent(app, totals.get(file) ?? 0)}  ` : "", data.files[file].path));
    /** @type {HTMLSelectElement} */
    const picker = element("select", { "aria-label": "File", name: "file", change: () => choose(Number(picker.value)) }, options);
    picker.value = `${spot.file}`;
    const toggle = (/** @type {keyof Data["details"]} */ name, /** @type {string} */ text) => {
      const click = () => ((details[name] = !details[name]), show(spot, name));
      return element("button", { name, "aria-pressed": details[name], click }, text);
    };
    const assembly = instructionsByLine(data, spot.file);
    const scroller = element("div", { class: "scroll", tabindex: 0 }, sourceRows(app, spot, assembly));
    const hasGenerated = data.files[spot.file].lines.some(({ generated }) => generated);
    pane.replaceChildren(
      element("div", { class: "bar" }, picker, assembly.size > 0 && toggle("assembly", "Assembly"), hasGenerated && toggle("generated", "Generated C")),
      scroller);
    /** @type {HTMLElement | null} */ (pane.querySelector(`[name="${focusOn}"]`))?.focus();
    requestAnimationFrame(() => {
      const row = /** @type {HTMLElement | null} */ (scroller.querySelector('[aria-current="true"]'));
      scroller.scrollTop = (row?.offsetTop ?? 0) - scroller.clientHeight / 3;
    });
  };
  show(wanted ?? (matches && hottestSpot(app, (_, index) => matches.places[index])) ?? hottestSpot(app, () => true) ?? { file: files[0], line: 0 });
  return pane;
}
