// The flame graph, with the root on top. It is a canvas, and one button that the keyboard moves from bar to bar.
import { ancestry, callOfNode, childCalls, hottestPlace, rootCall } from "page/calls.js";
import { element, fill, onWidth, penOf, swatch, themed, withTip } from "page/dom.js";
import { amount, percent, printable, whereIs } from "page/format.js";
import { nothingSelected } from "page/links.js";
import { heaviestMatch, isMatch, matchedIn } from "page/search.js";
import { mountPane } from "page/source.js";
import { spotOf } from "page/spots.js";
import { remembered } from "page/weights.js";

const BAR_HEIGHT = 21;
/** Of the graph's width. */
const NARROWEST_BAR = 1 / 1000;
/** Rows above the zoomed bar, and in all. A canvas has a greatest height. */
const MOST_CALLERS = 12;
const MOST_ROWS = 200;
const ALL = { name: { whole: "all", scope: "", own: "all" }, language: "", colour: "#dcdcdc" };
const HINT = "Click to zoom in; Escape zooms out.";

/** @typedef {{ call: Call, row: number, left: number, width: number }} Bar */

/**
 * The bars above the zoomed one and below it, by row.
 * @param {App} app
 * @param {Call} zoomed
 */
function layOut(app, zoomed) {
  const above = ancestry(zoomed).filter((call, depth, all) => !call.parent || depth >= all.length - MOST_CALLERS);
  const rows = above.map((call, row) => [{ call, row, left: 0, width: 1 }]);
  while (rows.length < MOST_ROWS) {
    const row = /** @type {Bar[]} */ ([]);
    for (let { call: parent, left } of rows[rows.length - 1]) {
      for (const call of childCalls(app, parent)) {
        const width = call.total / zoomed.total;
        if (width < NARROWEST_BAR) break;
        row.push({ call, row: rows.length, left, width });
        left += width;
      }
    }
    if (!row.length) break;
    rows.push(row);
  }
  return rows;
}

/**
 * @param {Name} name
 * @param {number} room In characters.
 */
function labelOf({ scope, own }, room) {
  const label = [scope + own, `…${own}`, own].map(printable).find((text) => text.length <= room);
  return label ?? `${printable(own).slice(0, room - 1)}…`;
}

/**
 * @param {App} app
 * @param {HTMLCanvasElement} canvas
 * @param {Bar[][]} rows
 * @param {Set<number>} own The functions of the user's.
 */
function paint(app, canvas, rows, own) {
  canvas.style.height = `${rows.length * BAR_HEIGHT}px`;
  const [pen, width, { matches }] = [penOf(canvas, 12), canvas.clientWidth, app];
  const [letter, dim, dimText] = [pen.measureText("m").width, themed("alive"), themed("dim-text")];
  for (const bar of rows.flat()) {
    const { name, colour } = app.data.functions[bar.call.function] ?? ALL;
    const [x, y, length] = [bar.left * width, bar.row * BAR_HEIGHT, Math.max(bar.width * width - 1, 0.5)];
    const lit = !matches ? 1 : matches.places ? Number(isMatch(app, bar.call)) : matchedIn(app, bar.call) / bar.call.total;
    const paler = own.size > 0 && !own.has(bar.call.function) && !matches;
    for (const [style, part] of [[dim, lit < 1 ? 1 : 0], [colour, lit], ["#e4e4e473", paler ? 1 : 0]]) {
      if (!part) continue;
      pen.fillStyle = `${style}`;
      pen.fillRect(x, y, length * Number(part), BAR_HEIGHT - 1);
    }
    const room = Math.floor((length - 6) / letter);
    if (room < 3) continue;
    pen.fillStyle = lit > 0.5 ? "#15171a" : dimText;
    pen.fillText(labelOf(name, room), x + 4, y + 14, length - 6);
  }
}

/**
 * @param {App} app
 * @returns {View}
 */
export function mountFlame(app) {
  const { data } = app;
  const own = new Set(data.places.filter((place) => place.own).map((place) => place.function));
  const [canvas, cursor] = [element("canvas"), element("button", { class: "cursor", "aria-describedby": "keys" })];
  const keys = element("span", { id: "keys", hidden: "" }, "Arrow keys move, Enter zooms in, F focuses, and Escape zooms out.");
  const graph = element("div", { class: "flame", role: "application", "aria-label": "Flame graph" }, canvas, cursor, keys);
  const [legend, hint] = [element("span", { class: "legend" }), element("span", { class: "faint", id: "hint", role: "status" })];
  const [pane, empty] = [mountPane(app, true), nothingSelected()];
  const rootOf = remembered((/** @type {unknown} */ _) => rootCall(app, false));
  let rows = /** @type {Bar[][]} */ ([]);
  let [zoomed, current] = [rootOf(app.weights), /** @type {Bar | undefined} */ (undefined)];

  const barOf = (/** @type {Call | null | undefined} */ call) => rows.flat().find((bar) => bar.call === call);
  const barAt = (/** @type {MouseEvent} */ { clientX, clientY }) => {
    const box = canvas.getBoundingClientRect();
    const x = (clientX - box.left) / box.width;
    return rows[Math.floor((clientY - box.top) / BAR_HEIGHT)]?.find(({ left, width }) => left <= x && x < left + width);
  };
  const describe = (/** @type {Call} */ call) => {
    const { name, language } = data.functions[call.function] ?? ALL;
    const place = call.parent && data.places[hottestPlace(app, call)];
    const about = [language, place && whereIs(data, place), place?.inlined && "inlined"].filter(Boolean).join(" · ");
    return [name.whole, `${amount(app, call.total)} (${percent(app, call.total)}), self ${amount(app, call.self)}`, about].filter(Boolean);
  };
  const moveTo = (/** @type {Bar | undefined} */ bar) => {
    if (!bar) return;
    current = bar;
    Object.assign(cursor.style, { left: `${bar.left * 100}%`, width: `${bar.width * 100}%`, top: `${bar.row * BAR_HEIGHT}px` });
    cursor.ariaLabel = describe(bar.call).join(", ");
    hint.textContent = bar.call.parent ? printable(describe(bar.call).join(" · ")) : `${app.data.files.length ? "Libraries are paler. " : ""}${HINT}`;
  };
  const zoom = (/** @type {Call | null | undefined} */ call) => {
    if (!call) return;
    app.change({ zoom: call.nodes[0] ?? null, spot: null });
    moveTo(barOf(zoomed));
    cursor.focus();
  };
  const focusOn = (/** @type {Call | undefined} */ call) => call?.parent && app.change({ focus: data.functions[call.function].name.whole });
  const focus = element("button", { click: () => focusOn(zoomed) }, "Focus");

  graph.addEventListener("click", (event) => zoom((event.detail ? barAt(event) : current)?.call));
  graph.addEventListener("keydown", (event) => {
    if (!current || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "f") return focusOn(current.call);
    if (!event.key.startsWith("Arrow")) return;
    event.preventDefault();
    const { call, row } = current;
    const [before, after] = [-1, 1].map((step) => rows[row][rows[row].findIndex((bar) => bar === current) + step]);
    const up = barOf(call.parent) ?? rows[0][0];
    const down = rows[row + 1]?.find((bar) => bar.call.parent === call || rows[row].length === 1);
    moveTo({ ArrowUp: up, ArrowDown: down, ArrowLeft: before, ArrowRight: after }[event.key]);
    cursor.scrollIntoView({ block: "nearest" });
  });
  withTip(graph, (event) => {
    const bar = barAt(event);
    return bar ? describe(bar.call).join("\n") : "";
  });
  onWidth(graph, () => paint(app, canvas, rows, own));

  const arrange = remembered((/** @type {Call} */ call) => {
    [zoomed, rows] = [call, layOut(app, call)];
    const shown = rows.flat().map((bar) => data.functions[bar.call.function] ?? ALL);
    const languages = new Map(shown.filter(({ language }) => language).map(({ language, colour }) => [language, colour]));
    fill(legend, [...languages].map(([name, colour]) => element("span", {}, swatch(colour), name)));
    moveTo(barOf(call));
    [focus.hidden, graph.hidden, empty.hidden] = [!call.parent, !call.total, call.total > 0];
    graph.classList.toggle("zoomed", Boolean(call.parent));
    return call.parent && spotOf(app, hottestPlace(app, call));
  });
  const repaint = remembered((/** @type {unknown[]} */ ..._) => paint(app, canvas, rows, own));
  return {
    node: element("div", {}, element("div", { class: "bar pinned" }, legend, hint, focus), graph, empty, pane.node),
    update() {
      const spot = arrange(callOfNode(app, rootOf(app.weights), app.state.zoom ?? -1));
      repaint(rows, app.matches, app.isDark);
      pane.show(spot && (app.state.spot?.file === spot.file ? app.state.spot : spot));
    },
    goToMatch: () => zoom(heaviestMatch(app, rootOf(app.weights))),
  };
}
