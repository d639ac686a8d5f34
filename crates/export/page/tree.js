// The call tree, from the roots down or from the hot functions up.
import { amount, brief, cell, element, shareCell, swatch, tableOf } from "./dom.js";
import { childCalls, foundFunctions, hottestPlace, rootCall, spotOf } from "./model.js";
import { sourceLink } from "./overview.js";

/** Further callees of one function wait behind a button. */
const CALLS_AT_ONCE = 100;
const DEEPEST_OPENED = 60;

/**
 * @param {App} app
 * @param {boolean} isBottomUp
 */
export function treeView(app, isBottomUp) {
  const { data } = app;
  const [root, found] = [rootCall(app), foundFunctions(app)];
  const below = (/** @type {Call} */ call) =>
    childCalls(app, call, isBottomUp).filter((child) => !isBottomUp || call !== root || (found?.has(child.function) ?? true));
  /** How many children each open call shows. */
  const open = new Map([[root, CALLS_AT_ONCE]]);
  for (let call = below(root)[0]; !isBottomUp && call?.total > root.total / 10 && open.size < DEEPEST_OPENED; call = below(call)[0]) {
    open.set(call, CALLS_AT_ONCE);
  }
  const holder = element("div");
  let rowOf = /** @type {Map<Call, HTMLElement>} */ (new Map());

  const setOpen = (/** @type {Call} */ call, /** @type {number} */ count) => {
    open.set(call, count);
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
      ArrowRight: () => (open.get(call) ? move(below(call)[0]) : setOpen(call, CALLS_AT_ONCE)),
      ArrowLeft: () => (open.get(call) ? setOpen(call, 0) : move(call.parent)),
      Enter: () => spot && app.change({ tab: "source", spot }),
    }[event.key];
    if (action) event.preventDefault();
    action?.();
  };
  const row = (/** @type {Call} */ call, /** @type {number} */ depth, /** @type {boolean} */ isTabStop) => {
    const [{ name, colour }, place] = [data.functions[call.function], hottestPlace(data, call)];
    const [hasChildren, isOpen] = [below(call).length > 0, Boolean(open.get(call))];
    const link = sourceLink(app, place);
    link.tabIndex = -1;
    const click = () => setOpen(call, isOpen ? 0 : CALLS_AT_ONCE);
    const made = element("tr", { tabindex: isTabStop ? 0 : -1, "aria-level": depth + 1, ...(hasChildren && { "aria-expanded": isOpen }) },
      shareCell(app, call.total),
      cell("number", amount(app, call.total)),
      cell("number", call.self > 0 && amount(app, call.self)),
      element("td", { class: "code wide", style: `padding-left:${8 + Math.min(depth, DEEPEST_OPENED) * 12}px`, title: name, click },
        element("span", { class: "twist" }, hasChildren && (isOpen ? "▾" : "▸")), swatch(colour),
        found?.has(call.function) ? element("mark", {}, brief(name)) : brief(name),
        place.inlined && element("span", { class: "faint" }, "  inlined")),
      cell("code", link));
    made.addEventListener("keydown", (event) => press(call, event));
    rowOf.set(call, made);
    return made;
  };
  const draw = (/** @type {Call} */ current) => {
    const rows = /** @type {HTMLElement[]} */ ([]);
    const addBelow = (/** @type {Call} */ call, /** @type {number} */ depth) => {
      const count = open.get(call) ?? 0;
      for (const child of below(call).slice(0, count)) {
        rows.push(row(child, depth, current === root ? !rows.length : child === current));
        addBelow(child, depth + 1);
      }
      if (count === 0 || below(call).length <= count) return;
      const more = element("button", { class: "link", click: () => setOpen(call, count + CALLS_AT_ONCE) }, `${below(call).length - count} more`);
      rows.push(element("tr", {}, element("td", { colspan: 3 }), cell("", more)));
    };
    rowOf = new Map();
    addBelow(root, 0);
    const table = tableOf(["#share", "#total", "#self", isBottomUp ? "function, then its callers" : "function", "hottest line"], rows);
    table.setAttribute("role", "treegrid");
    holder.replaceChildren(table);
  };
  draw(root);
  return holder;
}
