// The overview's tables that follow the selection.
import { functionAt } from "page/calls.js";
import { cell, element, nameSpan, swatch, tableOf } from "page/dom.js";
import { nameOfFocus, neighbours } from "page/focus.js";
import { amount, percent, waitNote } from "page/format.js";
import { lineRows, mainWait } from "page/lines.js";
import { causeText, focusCell, shareCell, whereCell } from "page/links.js";
import { eachFirst, heaviestFirst, heaviestOf, sumsBy } from "page/weights.js";

/**
 * @param {App} app
 * @param {number} weight
 * @param {HTMLElement[]} cells
 */
function rowOf(app, weight, ...cells) {
  return element("tr", {}, shareCell(app, weight), cell("number amount", amount(app, weight)), cells);
}

/**
 * A heading and its table, or nothing without rows.
 * @param {App} app
 * @param {string} id
 * @param {import("page/dom.js").Child | import("page/dom.js").Child[]} title
 * @param {string[]} headings
 * @param {HTMLElement[]} rows
 * @param {number} hidden How many more rows there are.
 */
function section(app, id, title, headings, rows, hidden) {
  const more = element("button", { class: "link more", click: () => app.change({ rows: 3 * app.state.rows }) }, `${hidden} more`);
  const table = tableOf("rows", ["#share", `#${app.measure.unit}`, ...headings], rows);
  return rows.length > 0 && element("section", { id }, element("h2", {}, title), table, hidden > 0 && more);
}

/**
 * The same for the first of some items.
 * @template Item
 * @param {App} app
 * @param {string} id
 * @param {Parameters<typeof section>[2]} title
 * @param {string[]} headings
 * @param {Item[]} items
 * @param {(item: Item) => HTMLElement} row
 */
function ranking(app, id, title, headings, items, row) {
  return section(app, id, title, headings, items.slice(0, app.state.rows).map(row), items.length - app.state.rows);
}

/**
 * @param {App} app
 * @param {number} id
 */
function functionCell(app, id) {
  const { name, colour } = app.data.functions[id];
  const click = () => app.change({ focus: name.whole });
  return cell("code function", element("button", { class: "plain", click }, swatch(colour), nameSpan(name)));
}

/**
 * @param {App} app
 * @param {number} place
 * @param {import("page/dom.js").Child[]} notes
 */
function lineCells(app, place, ...notes) {
  const { function: id, file, line } = app.data.places[place];
  const source = element("div", { class: "calling" }, element("span", { class: "text" }, app.textOf[place]?.text.trim()), notes);
  const focus = file === null || line === null ? app.data.functions[id].name.whole : { file, line };
  return [functionCell(app, id), whereCell(app, place), cell("code wide", source), focusCell(app, focus)];
}

/**
 * @param {App} app
 * @param {import("page/lines.js").LineRow} row
 */
function notesOf(app, row) {
  const [[callee, part] = [-1, 0], wait] = [heaviestOf(row.callees), mainWait(app, row)];
  const share = part < 0.95 * row.weight && `(${((100 * part) / row.weight).toFixed(0)}%)`;
  const elsewhere = ["", "on other threads", "in other processes"].flatMap((place, index) =>
    place && row.elsewhere[index] > 0 ? [`${amount(app, row.elsewhere[index])} ${place}`] : []);
  return [
    part >= row.weight / 10 && element("span", { class: "callee" }, element("span", {}, "→"), nameSpan(app.data.callees[callee]), share && element("span", {}, share)),
    wait && element("span", { class: "note" }, waitNote(wait)),
    elsewhere.length > 0 && element("span", { class: "faint" }, elsewhere.join(", ")),
  ];
}

/**
 * The lines that were executing, or the user's own lines with what they called.
 * @param {App} app
 * @param {string} title
 * @param {boolean} isMine
 * @param {Set<Cause>} unplaced Each that stands under a row here is taken out.
 */
export function hotLines(app, title, isMine, unplaced) {
  const { rows, hidden } = lineRows(app, app.matches?.weights ?? app.weights, isMine, app.state.rows);
  const made = rows.flatMap((row) => {
    const { file, line } = app.data.places[row.place];
    const causes = [...unplaced].filter((cause) => line !== null && cause.file === file && cause.line === line);
    causes.forEach((cause) => unplaced.delete(cause));
    const under = (/** @type {Cause} */ cause) => element("tr", { class: "cause" }, element("td", { colspan: 2 }), element("td", { colspan: 4 }, causeText(cause)));
    return [rowOf(app, row.weight, ...lineCells(app, row.place, ...notesOf(app, row))), ...causes.map(under)];
  });
  const headings = app.data.files.length ? ["function", "where", "source", ""] : ["name", "", "", ""];
  return section(app, isMine ? "mine" : "lines", title, headings, made, hidden);
}

/** @param {App} app */
export function callersAndCallees(app) {
  const { data, focused, state } = app;
  if (!focused || state.focus === null) return [];
  const [{ callers, callees, self }, name] = [neighbours(app, focused), nameOfFocus(data, state.focus)];
  const callee = (/** @type {typeof callees[0]} */ { key, weight }) =>
    rowOf(app, weight, functionCell(app, key), cell("code wide faint", data.functions[key].module), focusCell(app, data.functions[key].name.whole));
  const ofCallees = ["What ", nameSpan(name), ` calls (${percent(app, self)} is its own)`];
  return [
    ranking(app, "callers", ["Lines that call ", nameSpan(name)], ["function", "where", "source", ""], callers, ({ key, weight }) => rowOf(app, weight, ...lineCells(app, key))),
    ranking(app, "callees", ofCallees, ["function", "", ""], callees, callee),
  ];
}

/**
 * A function that only calls others has no hot line.
 * @param {App} app
 */
export function matchingFunctions(app) {
  const [{ data, tree, weights }, places] = [app, app.matches?.places];
  if (!places) return false;
  const [totals, hottest] = [new Float64Array(data.functions.length), new Int32Array(data.functions.length).fill(-1)];
  eachFirst(app, totals.length, (node) => (places[tree.place[node]] ? functionAt(app, node) : -1), (node, id) => {
    totals[id] += weights.under[node];
    if (hottest[id] < 0 || weights.under[node] > weights.under[hottest[id]]) hottest[id] = node;
  });
  return ranking(app, "matching", "Matches, with all that they call", ["function", "where", "source", ""], heaviestFirst(totals), (id) =>
    rowOf(app, totals[id], ...lineCells(app, tree.place[hottest[id]])));
}

/** @param {App} app */
export function phaseTable(app) {
  const { phases, stacks } = app.data;
  if (phases.length < 2) return false;
  const sums = sumsBy((app.matches ?? app).weights.stacks, phases.length, (stack) => stacks.phase[stack]);
  return ranking(app, "phases", "Phases", ["phase"], heaviestFirst(sums), (phase) => rowOf(app, sums[phase], cell("wide", phases[phase])));
}

/** @param {App} app */
export function processTable(app) {
  const { processes, commands } = app.data;
  if (commands.length < 2) return false;
  const sums = sumsBy((app.matches ?? app).weights.threads, commands.length, (thread) => processes[thread]);
  return ranking(app, "processes", "Processes", ["command"], heaviestFirst(sums), (process) =>
    rowOf(app, sums[process], element("td", { class: "code wide", title: commands[process].whole ?? "" }, commands[process].gist)));
}
