// The trees of calls, in which the lines of one function are one. Their parts are worked out when first asked for.
import { addTo, eachFirst, heaviestOf } from "page/weights.js";

/**
 * @param {Unpacked} report
 * @param {number} node
 */
export function functionAt({ data, tree }, node) {
  return data.places[tree.place[node]].function;
}

/**
 * @param {App} app
 * @param {boolean} isBottomUp
 * @returns {Call}
 */
export function rootCall(app, isBottomUp) {
  const parts = isBottomUp ? [] : null;
  return { function: -1, parent: null, total: app.weights.total, self: 0, nodes: [], weights: parts, selves: parts };
}

/**
 * The nodes in which a function is first entered, each with that function's self weight at and below it.
 * @param {App} app
 * @param {(node: number, self: number) => void} visit
 */
function eachEntry(app, visit) {
  const { data, weights } = app;
  const [selves, entered] = [new Float64Array(weights.self.length), new Int32Array(data.functions.length).fill(-1)];
  for (let node = 0; node < selves.length; node++) {
    const id = functionAt(app, node);
    if (entered[id] < 0 || node >= app.tree.end[entered[id]]) entered[id] = node;
    selves[entered[id]] += weights.self[node];
  }
  eachFirst(app, data.functions.length, (node) => functionAt(app, node), (node) => visit(node, selves[node]));
}

/**
 * A call's callees, or bottom-up its callers, heaviest first. With a focus, the tree from the top begins there.
 * @param {App} app
 * @param {Call} call
 */
export function childCalls(app, call) {
  if (call.children) return call.children;
  const { tree, weights, focused } = app;
  const children = /** @type {Map<number, Call>} */ (new Map());
  const add = (/** @type {number} */ node, total = weights.under[node], self = weights.self[node]) => {
    if (node < 0 || total <= 0) return;
    const id = functionAt(app, node);
    let child = children.get(id);
    if (!child) {
      child = { function: id, parent: call, total: 0, self: 0, nodes: [], weights: call.weights && [], selves: call.selves && [] };
      children.set(id, child);
    }
    child.total += total;
    child.self += self;
    child.nodes.push(node);
    child.weights?.push(total);
    child.selves?.push(self);
  };
  const addBetween = (/** @type {number} */ first, /** @type {number} */ end) => {
    for (let node = first; node < end; node = tree.end[node]) add(node);
  };
  if (call.weights && call.parent) call.nodes.forEach((node, index) => add(tree.parent[node], call.weights?.[index], call.selves?.[index]));
  else if (call.weights) eachEntry(app, (node, self) => add(node, weights.under[node], self));
  else if (call.parent) call.nodes.forEach((node) => addBetween(node + 1, tree.end[node]));
  else if (focused) eachFirst(app, 1, (node) => focused[tree.place[node]] - 1, (node) => add(node));
  else addBetween(0, tree.end.length);
  call.children = [...children.values()].sort((a, b) => b.total - a.total);
  return call.children;
}

/**
 * From the root down to it.
 * @param {Call} call
 */
export function ancestry(call) {
  const calls = [];
  for (let at = /** @type {Call | null} */ (call); at; at = at.parent) calls.push(at);
  return calls.reverse();
}

/**
 * The call that a node belongs to, or the nearest above it that has weight.
 * @param {App} app
 * @param {Call} root
 * @param {number} node
 */
export function callOfNode(app, root, node) {
  const path = [];
  for (let at = node; at >= 0; at = app.tree.parent[at]) path.push(at);
  path.reverse();
  const first = path.findIndex((at) => !app.focused || app.focused[app.tree.place[at]]);
  let call = root;
  for (const at of first < 0 ? [] : path.slice(first)) {
    const child = childCalls(app, call).find((one) => one.function === functionAt(app, at));
    if (!child) break;
    call = child;
  }
  return call;
}

/**
 * The place through which most of a call's weight goes.
 * @param {App} app
 * @param {Call} call
 */
export function hottestPlace({ tree, weights }, call) {
  const sums = /** @type {Map<number, number>} */ (new Map());
  call.nodes.forEach((node, index) => addTo(sums, tree.place[node], call.weights?.[index] ?? weights.under[node]));
  return heaviestOf(sums)?.[0] ?? 0;
}
