// The overview's tables that follow the selection: lines, matching functions, phases and processes.
import { amount, brief, cell, element, shareCell, swatch, tableOf } from "./dom.js";
import { addTo, heaviestFirst, placeOf, spotOf, totalsBy, whereIs } from "./model.js";

const HOT_ROWS = 10;

/**
 * A place's `file:line`, as a link where its source is held.
 * @param {App} app
 * @param {Place} place
 */
export function sourceLink(app, place) {
  const [spot, text] = [spotOf(app.data, place), whereIs(app.data, place)];
  if (!spot) return element("span", { class: "faint" }, text);
  const click = () => app.change({ tab: "source", spot });
  return element("button", { class: "link", title: app.data.files[spot.file].path, click }, text);
}

/**
 * A heading and its table, or nothing without rows.
 * @param {App} app
 * @param {string} id
 * @param {string} title
 * @param {string[]} headings
 * @param {[number, ...HTMLElement[]][]} rows Each with its weight first.
 */
function section(app, id, title, headings, rows) {
  const row = (/** @type {typeof rows[0]} */ [weight, ...cells]) => element("tr", {}, shareCell(app, weight), cell("number", amount(app, weight)), cells);
  return rows.length > 0 && element("section", { id }, element("h2", {}, title), tableOf(["#share", `#${app.state.measure.unit}`, ...headings], rows.map(row)));
}

/** @param {ProgramFunction} named */
function functionCell({ name, colour, language }) {
  return element("td", { class: "code name", title: `${name} (${language})` }, swatch(colour), brief(name));
}

/**
 * The lines that were executing, or the user's own lines with what they called.
 * @param {App} app
 * @param {string} title
 * @param {boolean} isMine
 */
export function hotLines(app, title, isMine) {
  const { data, weights, matches } = app;
  // The same line may be inlined in one caller and not in another.
  const firsts = /** @type {Map<string, number>} */ (new Map());
  const lines = data.places.map((place, index) => {
    const key = `${place.function}:${place.file}:${place.line}`;
    return firsts.get(key) ?? (firsts.set(key, index), index);
  });
  const [sums, callees] = [/** @type {Map<number, number>} */ (new Map()), /** @type {Map<number, Map<string, number>>} */ (new Map())];
  weights.stacks.forEach((weight, stack) => {
    const line = lines[data.nodes.place[(isMine ? data.stacks.mine : data.stacks.node)[stack]]];
    if (weight <= 0 || (isMine && !data.places[line].own)) return;
    addTo(sums, line, weight);
    const called = callees.get(line) ?? new Map();
    if (isMine && data.stacks.callee[stack] >= 0) addTo(callees.set(line, called).get(line) ?? called, data.callees[data.stacks.callee[stack]], weight);
  });
  const calleeOf = (/** @type {number} */ line) => heaviestFirst(callees.get(line) ?? new Map()).find(([, part]) => part >= (sums.get(line) ?? 0) / 10)?.[0];
  const listed = heaviestFirst(sums).filter(([line]) => !matches || matches.places[line] || matches.has(calleeOf(line) ?? ""));
  const headings = data.files.length ? ["function", "where", "source"] : ["name", "", ""];
  return section(app, isMine ? "mine" : "lines", title, headings, listed.slice(0, HOT_ROWS).map(([line, weight]) => {
    const [place, callee] = [data.places[line], calleeOf(line)];
    const text = data.files[place.file ?? -1]?.lines.find(({ number }) => number === place.line)?.text.trim() ?? "";
    const source = element("div", { class: "calling" }, element("span", {}, text), callee ? element("span", { class: "callee" }, `→ ${brief(callee)}`) : null);
    return [weight, functionCell(data.functions[place.function]), cell("code", sourceLink(app, place)), cell("code wide", source)];
  }));
}

/**
 * A function that only calls others has no hot line.
 * @param {App} app
 */
export function matchingFunctions(app) {
  const { data, matches } = app;
  if (!matches) return false;
  const totals = heaviestFirst(totalsBy(app, (place, index) => (matches.places[index] ? [place.function] : []))).slice(0, HOT_ROWS);
  const hottest = /** @type {Map<number, number>} */ (new Map());
  app.weights.under.forEach((weight, node) => {
    const id = placeOf(data, node).function;
    if (matches.places[data.nodes.place[node]] && weight > (app.weights.under[hottest.get(id) ?? -1] ?? 0)) hottest.set(id, node);
  });
  return section(app, "matching", "Matches, with all that they call", ["function", "where"], totals.map(([id, weight]) =>
    [weight, functionCell(data.functions[id]), cell("code wide", sourceLink(app, placeOf(data, hottest.get(id) ?? 0)))]));
}

/** @param {App} app */
export function phaseTable(app) {
  const { phases, stacks } = app.data;
  const sums = /** @type {Map<string, number>} */ (new Map());
  app.weights.stacks.forEach((weight, stack) => weight > 0 && addTo(sums, phases[stacks.phase[stack]], weight));
  return phases.length > 1 && section(app, "phases", "Phases", ["phase"], heaviestFirst(sums).map(([name, weight]) => [weight, cell("wide", name)]));
}

/** @param {App} app */
export function processTable(app) {
  const { processes, commands } = app.data;
  const sums = /** @type {Map<number, number>} */ (new Map());
  app.weights.threads.forEach((weight, thread) => weight > 0 && addTo(sums, processes[thread], weight));
  const row = (/** @type {number} */ main) => element("td", { class: "code wide", title: commands[main]?.whole ?? "" }, commands[main]?.gist ?? "");
  return new Set(processes).size > 1 && section(app, "processes", "Processes", ["command"], heaviestFirst(sums).slice(0, HOT_ROWS).map(([main, weight]) => [weight, row(main)]));
}
