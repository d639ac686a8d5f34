// The rows of `report --lines` and `report --mine`.
import { addTo, heaviestFirst, heaviestOf, sumsBy } from "page/weights.js";

/**
 * @typedef {object} LineRow
 * @property {number} place
 * @property {number} weight
 * @property {Map<number, number>} callees
 * @property {Map<number, number>} waits
 * @property {number[]} elsewhere Its weight where it was launched, on other threads, and in other processes.
 */

/**
 * The heaviest lines, and how many others there are.
 * @param {App} app
 * @param {Weights} weights
 * @param {boolean} isMine
 * @param {number} most
 */
export function lineRows({ data, tree, lineOf }, weights, isMine, most) {
  const { stacks, places } = data;
  const [nodes, waits] = isMine ? [stacks.mine, stacks.waitOfMine] : [stacks.node, stacks.wait];
  const lineAt = (/** @type {number} */ stack) => lineOf[tree.place[nodes[stack]]];
  const sums = sumsBy(weights.stacks, places.length, lineAt);
  const ranked = heaviestFirst(sums).filter((place) => !isMine || places[place].own);
  /** @type {LineRow[]} */
  const rows = ranked.slice(0, most).map((place) => ({ place, weight: sums[place], callees: new Map(), waits: new Map(), elsewhere: [0, 0, 0] }));
  const rowOf = new Int32Array(places.length).fill(-1);
  rows.forEach(({ place }, index) => (rowOf[place] = index));
  for (let stack = 0; stack < nodes.length; stack++) {
    const weight = weights.stacks[stack];
    if (!weight || rowOf[lineAt(stack)] < 0) continue;
    const row = rows[rowOf[lineAt(stack)]];
    if (waits[stack] >= 0) addTo(row.waits, waits[stack], weight);
    if (isMine && stacks.callee[stack] >= 0) addTo(row.callees, stacks.callee[stack], weight);
    if (isMine) row.elsewhere[stacks.elsewhere[stack]] += weight;
  }
  return { rows, hidden: ranked.length - rows.length };
}

/**
 * The kind of wait that took more of a row than any other did, and than its work; with the target that has most of it.
 * @param {App} app
 * @param {LineRow} row
 * @returns {Wait | null}
 */
export function mainWait({ data, measure }, row) {
  const waits = [...row.waits].filter(([wait]) => measure.hasWaits || data.waits[wait].kind === "spinning");
  const kinds = /** @type {Map<string | null, number>} */ (new Map());
  for (const [wait, weight] of waits) addTo(kinds, data.waits[wait].kind, weight);
  const [kind, ofKind] = heaviestOf(kinds) ?? [null, 0];
  if (!kind || ofKind < waits.reduce((work, [, weight]) => work - weight, row.weight)) return null;
  const most = waits.find(([wait, weight]) => data.waits[wait].kind === kind && weight > ofKind / 2);
  return most ? data.waits[most[0]] : { kind, target: null };
}
