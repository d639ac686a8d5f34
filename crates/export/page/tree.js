// The call tree, from the roots down or from each function up.
import { amount, brief, cell, element, percent, shareCell, swatch, tableOf } from "./dom.js";
import { sourceLink } from "./hottest.js";
import { childCalls, hottestPlace, rootCall, spotOf } from "./model.js";
import { isMatch } from "./search.js";

/** Further callees of one function wait behind a button. */
const CALLS_AT_ONCE = 100;
const DEEPEST_OPENED = 60;
const MOST_OPENED_BY_SEARCH = 300;

/** By the path of each call that was opened or closed, how many children it shows. It outlasts changes of filter. */
const opened = /** @type {Map<string, number>} */ (new Map());

/**
 * @param {App} app
 * @param {boolean} isBottomUp
 */
export function treeView(app, isBottomUp) {
  const { data, matches } = app;
  const root = rootCall(app);
  const paths = new Map([[root, isBottomUp ? "up" : "down"]]);
  /** @type {(call: Call) => string} */
  const pathOf = (call) => paths.get(call) ?? paths.set(call, `${pathOf(call.parent ?? root)}/${call.function}`).get(call) ?? "";
  const leadsToMatch = (/** @type {Call} */ call) => !isBottomUp && call.nodes.some((node) => matches?.above[node]);
  /** The calls that a search has opened. They show only the children that lead to its matches. */
  const searched = new Set(matches ? [root] : []);
  const below = (/** @type {Call} */ call) =>
    childCalls(app, call, isBottomUp).filter((child) => !searched.has(call) || isMatch(app, child) || leadsToMatch(child));
  const shownOf = (/** @type {Call} */ call) => Math.max(opened.get(pathOf(call)) ?? 0, call === root || searched.has(call) ? CALLS_AT_ONCE : 0);
  for (const pending = [...searched]; pending.length && searched.size < MOST_OPENED_BY_SEARCH; ) {
    const call = pending.pop() ?? root;
    searched.add(call);
    pending.push(...below(call).slice(0, CALLS_AT_ONCE).filter((child) => !isMatch(app, child)).reverse());
  }
  let call = isBottomUp || matches ? undefined : below(root)[0];
  for (let depth = 0; call && call.total > root.total / 10 && depth < DEEPEST_OPENED; depth++, call = below(call)[0]) {
    if (!opened.has(pathOf(call))) opened.set(pathOf(call), CALLS_AT_ONCE);
  }
  const holder = element("div");
  let rowOf = /** @type {Map<Call, HTMLElement>} */ (new Map());

  const setOpen = (/** @type {Call} */ call, /** @type {number} */ count) => {
    opened.set(pathOf(call), count);
    if (!count) searched.delete(call);
    draw(call);
    rowOf.get(call)?.focus();
  };
  const press = (/** @type {Call} */ call, /** @type {KeyboardEvent} */ event) => {
    const calls = [...rowOf.keys()];
    const move = (/** @type {Call | null | undefined} */ to) => to && rowOf.get(to)?.focus();
    const spot = spotOf(data, hottestPlace(data, call));
    const action = {
      ArrowDown: () => move(calls[calls.indexOf(call) + 1]),
      ArrowUp: () => move(calls[calls.indexOf(call) - 1]),
      ArrowRight: () => (shownOf(call) ? move(below(call)[0]) : setOpen(call, CALLS_AT_ONCE)),
      ArrowLeft: () => (shownOf(call) ? setOpen(call, 0) : move(call.parent)),
      Enter: () => spot && (app.change({ tab: "source", spot }), /** @type {HTMLElement | null} */ (document.querySelector(".scroll"))?.focus()),
    }[event.key];
    if (action) event.preventDefault();
    action?.();
  };
  const row = (/** @type {Call} */ call, /** @type {number} */ depth, /** @type {boolean} */ isTabStop) => {
    const [{ name, colour }, place] = [data.functions[call.function], hottestPlace(data, call)];
    const [hasChildren, isOpen] = [below(call).length > 0, shownOf(call) > 0];
    const link = sourceLink(app, place);
    link.tabIndex = -1;
    const click = () => setOpen(call, isOpen ? 0 : CALLS_AT_ONCE);
    const [first, second] = isBottomUp ? [call.self, call.total] : [call.total, call.self];
    const made = element("tr", { tabindex: isTabStop ? 0 : -1, "aria-level": depth + 1, ...(hasChildren && { "aria-expanded": isOpen }) },
      shareCell(app, first),
      cell("number", amount(app, first)),
      cell("number", second > 0 && percent(app, second)),
      element("td", { class: "code wide", style: `padding-left:${8 + Math.min(depth, DEEPEST_OPENED) * 12}px`, title: name, click },
        element("span", { class: "twist" }, hasChildren && (isOpen ? "▾" : "▸")), swatch(colour),
        isMatch(app, call) ? element("mark", {}, brief(name)) : brief(name),
        place.inlined && element("span", { class: "faint" }, "  inlined")),
      cell("code", link));
    made.addEventListener("keydown", (event) => press(call, event));
    rowOf.set(call, made);
    return made;
  };
  const draw = (/** @type {Call} */ current) => {
    const rows = /** @type {HTMLElement[]} */ ([]);
    const addBelow = (/** @type {Call} */ call, /** @type {number} */ depth) => {
      const count = shownOf(call);
      if (!count) return;
      const children = below(call);
      for (const child of children.slice(0, count)) {
        rows.push(row(child, depth, current === root ? !rows.length : child === current));
        addBelow(child, depth + 1);
      }
      if (children.length <= count) return;
      const more = element("button", { class: "link", click: () => setOpen(call, count + CALLS_AT_ONCE) }, `${children.length - count} more`);
      rows.push(element("tr", {}, element("td", { colspan: 3 }), cell("", more)));
    };
    rowOf = new Map();
    addBelow(root, 0);
    const unit = `#${app.state.measure.unit}`;
    const headings = isBottomUp ? ["#self", unit, "#total", "function, then its callers"] : ["#total", unit, "#self", "function"];
    const table = tableOf([...headings, "hottest line"], rows);
    table.setAttribute("role", "treegrid");
    holder.replaceChildren(rows.length ? table : element("p", { class: "empty" }, "Nothing matches this selection."));
  };
  draw(root);
  return holder;
}
