// The call tree, from the roots down or from each function up.
import { ancestry, childCalls, hottestPlace, rootCall } from "page/calls.js";
import { cell, element, fill, nameSpan, swatch, tableOf } from "page/dom.js";
import { amount, percent } from "page/format.js";
import { focusCell, nothingSelected, shareCell, whereCell } from "page/links.js";
import { heaviestMatch, isMatch, matchedIn } from "page/search.js";
import { spotOf } from "page/spots.js";
import { remembered } from "page/weights.js";

/** Further callees of one function wait behind a button. */
const CALLS_AT_ONCE = 100;
const DEEPEST_OPENED = 60;
const MOST_ROWS_OF_A_SEARCH = 100;

/**
 * Names a call in the address, by a hash of the functions that lead to it.
 * @param {Call} call
 */
function keyOf(call) {
  let hash = call.weights ? 1 : 2;
  for (let at = /** @type {Call | null} */ (call); at; at = at.parent) hash = Math.imul(hash ^ (hash >>> 15) ^ at.function, 0x9e3779b1);
  return (hash >>> 0).toString(36);
}

/**
 * The calls that are open unless the reader closes them: those on the way to the matches, or else the heaviest path.
 * @param {App} app
 * @param {Call} root
 * @param {(call: Call) => Call[]} below
 */
function openAtFirst(app, root, below) {
  const open = new Set([root]);
  if (root.weights) return open;
  if (!app.matches) {
    for (let call = below(root)[0]; call?.total > root.total / 10 && open.size < DEEPEST_OPENED; call = below(call)[0]) open.add(call);
    return open;
  }
  const heaviest = heaviestMatch(app, root);
  if (heaviest) ancestry(heaviest).slice(0, -1).forEach((call) => open.add(call));
  for (let rows = 0, pending = app.matches.places ? [root] : []; pending.length && rows < MOST_ROWS_OF_A_SEARCH; ) {
    const call = pending.pop() ?? root;
    const children = below(call).slice(0, CALLS_AT_ONCE);
    open.add(call);
    rows += children.length;
    pending.push(...children.filter((child) => !isMatch(app, child)).reverse());
  }
  return open;
}

/**
 * @param {App} app
 * @param {boolean} isBottomUp
 * @returns {View}
 */
export function mountTree(app, isBottomUp) {
  const { data } = app;
  const node = element("div");
  const rootOf = remembered((/** @type {unknown} */ _) => rootCall(app, isBottomUp));
  let [open, rowOf] = [/** @type {Set<Call>} */ (new Set()), /** @type {Map<Call, HTMLElement>} */ (new Map())];
  const isBySelf = () => isBottomUp && app.state.sort === "self";

  const below = (/** @type {Call} */ call) => {
    let children = childCalls(app, call);
    if (app.matches && !(isBottomUp && call.parent)) {
      children = children.filter((child) => (isBottomUp && app.matches?.places ? isMatch(app, child) : matchedIn(app, child) > 0));
    }
    return isBySelf() ? [...children].sort((a, b) => b.self - a.self) : children;
  };
  const shownOf = (/** @type {Call} */ call) => app.state.opened.get(keyOf(call)) ?? (open.has(call) ? CALLS_AT_ONCE : 0);
  const setOpen = (/** @type {Call} */ call, /** @type {number} */ count) => {
    const opened = new Map(app.state.opened).set(keyOf(call), count);
    if (count === (open.has(call) ? CALLS_AT_ONCE : 0)) opened.delete(keyOf(call));
    app.change({ opened });
    rowOf.get(call)?.focus({ preventScroll: true });
  };
  const press = (/** @type {Call} */ call, /** @type {KeyboardEvent} */ event) => {
    const calls = [...rowOf.keys()];
    const move = (/** @type {Call | null | undefined} */ to) => to && rowOf.get(to)?.focus();
    const spot = spotOf(app, hottestPlace(app, call));
    const action = {
      ArrowDown: () => move(calls[calls.indexOf(call) + 1]),
      ArrowUp: () => move(calls[calls.indexOf(call) - 1]),
      ArrowRight: () => (shownOf(call) ? move(below(call)[0]) : setOpen(call, CALLS_AT_ONCE)),
      ArrowLeft: () => (shownOf(call) ? setOpen(call, 0) : move(call.parent)),
      Enter: () => spot && app.change({ view: "source", spot }),
      f: () => app.change({ focus: data.functions[call.function].name.whole }),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  };
  const hasChildren = (/** @type {Call} */ call) =>
    call.nodes.some((at) => (isBottomUp ? app.tree.parent[at] >= 0 : app.weights.under[at] > app.weights.self[at]));
  const placeOf = /** @type {WeakMap<Call, number>} */ (new WeakMap());
  const row = (/** @type {Call} */ call, /** @type {number} */ depth) => {
    const [{ name, colour }, place] = [data.functions[call.function], placeOf.get(call) ?? hottestPlace(app, call)];
    const [canOpen, isOpen] = [hasChildren(call), shownOf(call) > 0];
    const [first, second] = isBySelf() ? [call.self, call.total] : [call.total, call.self];
    const click = () => setOpen(call, isOpen ? 0 : CALLS_AT_ONCE);
    const label = element("div", { class: isMatch(app, call) ? "branch found" : "branch", style: `--depth:${depth}` },
      element("span", { class: "twist" }, canOpen && (isOpen ? "▾" : "▸")), swatch(colour), nameSpan(name),
      data.places[place].inlined && element("span", { class: "faint" }, "inlined"));
    const made = element("tr", { tabindex: rowOf.size ? -1 : 0, "aria-level": depth + 1, ...(canOpen && { "aria-expanded": isOpen }) },
      shareCell(app, first), cell("number amount", amount(app, first)), cell("number second", second > 0 && percent(app, second)),
      element("td", { class: "code wide", click }, label), whereCell(app, place), focusCell(app, name.whole));
    made.querySelectorAll("button").forEach((button) => (button.tabIndex = -1));
    made.addEventListener("keydown", (event) => press(call, event));
    placeOf.set(call, place);
    rowOf.set(call, made);
    return made;
  };
  const heading = (/** @type {string} */ sort) => {
    const button = element("button", { class: "plain", "aria-pressed": sort === app.state.sort, title: `Sort by ${sort}`, click: () => app.change({ sort }) }, sort);
    return element("th", { class: "number" }, isBottomUp ? button : sort);
  };
  const draw = remembered((/** @type {Call} */ root, /** @type {unknown[]} */ ..._) => {
    const rows = /** @type {HTMLElement[]} */ ([]);
    let deepest = 1;
    const addBelow = (/** @type {Call} */ call, /** @type {number} */ depth) => {
      const count = shownOf(call);
      const children = count ? below(call) : [];
      deepest = Math.max(deepest, depth);
      for (const child of children.slice(0, count)) {
        rows.push(row(child, depth));
        addBelow(child, depth + 1);
      }
      if (children.length <= count) return;
      const more = element("button", { class: "link more", click: () => setOpen(call, count + CALLS_AT_ONCE) }, `${children.length - count} more`);
      rows.push(element("tr", { class: "rest" }, element("td", { colspan: 3 }), element("td", { colspan: 3 }, more)));
    };
    [open, rowOf] = [openAtFirst(app, root, below), new Map()];
    addBelow(root, 0);
    const [first, second] = (isBySelf() ? ["self", "total"] : ["total", "self"]).map(heading);
    const table = tableOf("rows", [first, `#${app.measure.unit}`, second, isBottomUp ? "function, then its callers" : "function", "hottest line", ""], rows);
    table.setAttribute("role", "treegrid");
    table.style.setProperty("--deepest", `${deepest}`);
    fill(node, rows.length ? table : nothingSelected());
  });
  return {
    node,
    update: () => draw(rootOf(app.weights), app.matches, app.state.opened, app.state.sort),
    goToMatch() {
      const root = rootOf(app.weights);
      const call = isBottomUp ? below(root).sort((a, b) => b.total - a.total)[0] : heaviestMatch(app, root);
      if (!call) return;
      const opened = new Map(app.state.opened);
      for (const step of ancestry(call).slice(1)) {
        const [parent, index] = [step.parent ?? root, below(step.parent ?? root).indexOf(step)];
        if (index >= shownOf(parent)) opened.set(keyOf(parent), index + CALLS_AT_ONCE);
      }
      app.change({ opened });
      rowOf.get(call)?.focus();
    },
  };
}
