// A focus keeps only the stacks that pass through one function or one line.
import { whereIs } from "page/format.js";
import { heaviestFirst, sumsBy, totalsBy } from "page/weights.js";
import { functionAt } from "page/calls.js";

/**
 * @param {Data} data
 * @param {Focus} focus
 */
export function placesOf({ functions, places }, focus) {
  if (typeof focus === "string") return Uint8Array.from(places, (place) => Number(functions[place.function].name.whole === focus));
  return Uint8Array.from(places, ({ file, line }) => Number(file === focus.file && line === focus.line));
}

/**
 * @param {Data} data
 * @param {Focus} focus
 * @returns {Name}
 */
export function nameOfFocus(data, focus) {
  const named = data.functions.find(({ name }) => name.whole === focus)?.name;
  const own = typeof focus === "string" ? focus : whereIs(data, focus);
  return named ?? { whole: own, scope: "", own };
}

/**
 * The lines that call the focus, and the functions that it calls. Its calls of itself count for neither.
 * @param {App} app
 * @param {Mask} focused
 */
export function neighbours(app, focused) {
  const { data, tree, lineOf, weights } = app;
  const isFocused = (/** @type {number} */ node) => node >= 0 && focused[tree.place[node]] === 1;
  const callerOf = (/** @type {number} */ node) => {
    let caller = tree.parent[node];
    while (caller >= 0 && data.functions[functionAt(app, caller)].isHandover) caller = tree.parent[caller];
    return caller < 0 || isFocused(caller) ? -1 : lineOf[tree.place[caller]];
  };
  const ranked = (/** @type {Float64Array} */ sums) => heaviestFirst(sums).map((key) => ({ key, weight: sums[key] }));
  const calleeAt = (/** @type {number} */ node) => (!isFocused(node) && isFocused(tree.parent[node]) ? functionAt(app, node) : -1);
  return {
    callers: ranked(totalsBy(app, data.places.length, (node) => (isFocused(node) ? callerOf(node) : -1))),
    callees: ranked(totalsBy(app, data.functions.length, calleeAt)),
    self: sumsBy(weights.self, 1, (node) => Number(isFocused(node)) - 1)[0],
  };
}
