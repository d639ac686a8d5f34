// The flame graph, with the root on top. Bars are buttons, so keyboards and screen readers reach them.
import { amount, brief, element, percent, printable, swatch, withTip } from "./dom.js";
import { childCalls, hottestPlace, placeOf, rootCall, spotOf, whereIs } from "./model.js";
import { isMatch } from "./search.js";
import { sourcePane } from "./source.js";

const BAR_HEIGHT = 21;
/** Of the graph's width. */
const NARROWEST_BAR = 1 / 700;
const MOST_BARS = 8000;

/** The functions from the root to the bar that fills the width. It outlasts changes of filter. */
let zoomPath = /** @type {number[]} */ ([]);

/**
 * Makes the graph open on a node.
 * @param {Data} data
 * @param {number} node
 */
export function zoomToNode(data, node) {
  zoomPath = [];
  for (let at = node; at >= 0; at = data.nodes.parent[at]) zoomPath.unshift(placeOf(data, at).function);
}

/** @param {Call} call */
function ancestry(call) {
  const calls = [];
  for (let at = /** @type {Call | null} */ (call); at; at = at.parent) calls.push(at);
  return calls.reverse();
}

/**
 * The bars above the zoomed one and below it, row by row.
 * @param {App} app
 * @param {Call} zoomed
 */
function layOut(app, zoomed) {
  const bars = ancestry(zoomed).map((call, depth) => ({ call, depth, left: 0, width: 1 }));
  for (let index = bars.length - 1; index < bars.length && bars.length < MOST_BARS; index++) {
    let { left } = bars[index];
    for (const call of childCalls(app, bars[index].call, false)) {
      const width = call.total / zoomed.total;
      if (width >= NARROWEST_BAR) bars.push({ call, depth: bars[index].depth + 1, left, width });
      left += width;
    }
  }
  return bars;
}

/** @param {App} app */
export function flameView(app) {
  const { data } = app;
  if (!app.weights.total) return element("p", { class: "empty" }, "Nothing matches this selection.");
  const root = rootCall(app);
  const hint = element("span", { class: "faint", id: "hint" }, "Libraries are paler. Click to zoom in and see the source; Escape zooms out.");
  const own = new Set(data.places.filter((place) => place.own).map((place) => place.function));
  const graph = element("div", { class: "flame", role: "group", "aria-label": "Flame graph" });
  const [legend, below] = [element("span", { class: "legend" }), element("div", { class: "docked" })];
  /** @type {Map<EventTarget | null, ReturnType<typeof layOut>[0]>} */
  let shown = new Map();

  const figuresOf = (/** @type {Call} */ call) => `${amount(app, call.total)} (${percent(app, call.total)}), self ${amount(app, call.self)}`;
  const describe = (/** @type {Call} */ call) => {
    const figures = figuresOf(call);
    if (!call.parent) return figures;
    const [{ name, language }, place] = [data.functions[call.function], hottestPlace(data, call)];
    return `${name}\n${figures}\n${[language, whereIs(data, place), place.inlined && "inlined"].filter(Boolean).join(" · ")}`;
  };
  const draw = (/** @type {Call} */ zoomed) => {
    const bars = layOut(app, zoomed);
    shown = new Map(bars.map((bar) => {
      const { name, colour } = data.functions[bar.call.function] ?? { name: "all", colour: "#dcdcdc" };
      const isLibrary = own.size > 0 && !own.has(bar.call.function);
      const marks = [isLibrary && "library", app.matches && (isMatch(app, bar.call) ? "found" : "dim"), bar.call === zoomed && zoomed.parent && "chosen"];
      const style = `left:${bar.left * 100}%;width:${bar.width * 100}%;top:${bar.depth * BAR_HEIGHT}px;--language:${colour}`;
      const attributes = { style, class: marks.filter(Boolean).join(" "), tabindex: bar.call === zoomed ? 0 : -1 };
      return [element("button", { ...attributes, "aria-label": `${name}, ${figuresOf(bar.call)}` }, bar.width > 0.015 && brief(name)), bar];
    }));
    graph.replaceChildren(.../** @type {Iterable<Node>} */ (shown.keys()));
    graph.style.height = `${(bars[bars.length - 1].depth + 1) * BAR_HEIGHT}px`;
    const languages = new Map(bars.slice(1).map(({ call }) => [data.functions[call.function].language, data.functions[call.function].colour]));
    legend.replaceChildren(...[...languages].filter(([name]) => name).map(([name, colour]) => element("span", {}, swatch(colour), name)));
    const spot = zoomed.parent && spotOf(data, hottestPlace(data, zoomed));
    below.replaceChildren(spot ? sourcePane(app, spot) : "");
  };
  const focusOn = (/** @type {Call | null | undefined} */ call) => {
    for (const [button, bar] of shown) if (bar.call === call) /** @type {HTMLElement} */ (button).focus();
  };
  const zoom = (/** @type {Call} */ call) => {
    zoomPath = ancestry(call).slice(1).map((step) => step.function);
    draw(call);
    focusOn(call);
  };

  graph.addEventListener("click", ({ target }) => shown.has(target) && zoom(shown.get(target)?.call ?? root));
  graph.addEventListener("keydown", (event) => {
    const bar = shown.get(event.target);
    if (!bar || !/^(Arrow|Escape)/.test(event.key)) return;
    event.preventDefault();
    if (event.key === "Escape") return zoom(root);
    const row = [...shown.values()].filter(({ depth }) => depth === bar.depth);
    const [before, after] = [-1, 1].map((step) => row[row.indexOf(bar) + step]?.call);
    const first = [...shown.values()].find(({ call }) => call.parent === bar.call)?.call;
    focusOn({ ArrowUp: bar.call.parent, ArrowDown: first, ArrowLeft: before, ArrowRight: after }[event.key]);
  });
  graph.addEventListener("focusin", ({ target }) => {
    hint.textContent = printable(describe(shown.get(target)?.call ?? root).replaceAll("\n", " · "));
  });
  withTip(graph, ({ target }) => (shown.has(target) ? describe(shown.get(target)?.call ?? root) : ""));

  let zoomed = root;
  for (const id of zoomPath) {
    const next = childCalls(app, zoomed, false).find((call) => call.function === id);
    if (!next) break;
    zoomed = next;
  }
  draw(zoomed);
  return element("div", {}, element("div", { class: "bar pinned" }, legend, hint), graph, below);
}
