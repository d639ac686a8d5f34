// Sums over the selected samples. Nothing here touches the page.

/**
 * For each row, how much of it is selected. What lasts, as a wait does, counts for its part inside the time range.
 * @param {Rows} rows
 * @param {number[]} kinds
 * @param {number[]} buckets
 * @returns {(row: number) => number}
 */
function sharesInside(rows, kinds, [from, to]) {
  return (row) => {
    if (!kinds.includes(rows.kind[row])) return 0;
    return Math.max(0, Math.min(to, rows.first[row] + rows.buckets[row]) - Math.max(from, rows.first[row])) / rows.buckets[row];
  };
}

/**
 * The same for the peak within a range: the gains less the releases, up to the bucket with the highest total.
 * @param {Rows} rows
 * @param {number[]} changes
 * @param {number[]} buckets
 * @returns {(row: number) => number}
 */
function sharesAtPeak(rows, [gained, released], [from, to]) {
  const sign = (/** @type {number} */ row) => Number(rows.kind[row] === gained) - Number(rows.kind[row] === released);
  const steps = new Map([[from, 0]]);
  for (let row = 0; row < rows.kind.length; row++) {
    if (sign(row) && rows.first[row] < to) addTo(steps, Math.max(from, rows.first[row]), sign(row) * rows.weight[row]);
  }
  let [level, highest, peak] = [0, -Infinity, from];
  for (const [bucket, step] of [...steps].sort((a, b) => a[0] - b[0])) {
    level += step;
    if (level > highest) [highest, peak] = [level, bucket];
  }
  return (row) => (rows.first[row] <= peak ? sign(row) : 0);
}

/**
 * @param {Data} data
 * @param {Rows} rows
 * @param {State} state
 * @returns {Weights}
 */
export function weigh(data, rows, { measure, thread, range }) {
  const [self, stacks, threads, instructions] =
    [data.nodes.place, data.stacks.node, data.timeline.threads, data.instructions].map(({ length }) => new Float64Array(length));
  const buckets = range ? range.map((column) => column / data.bucketColumns) : [0, Infinity];
  const shareOf = range && measure.changes ? sharesAtPeak(rows, measure.changes, buckets) : sharesInside(rows, measure.kinds, buckets);
  let [total, samples] = [0, 0];
  for (let row = 0; row < rows.kind.length; row++) {
    const share = thread === null || rows.thread[row] === thread ? shareOf(row) : 0;
    if (!share) continue;
    const weight = rows.weight[row] * share;
    stacks[rows.stack[row]] += weight;
    threads[rows.thread[row]] += weight;
    total += weight;
    samples += rows.count[row] * Math.sign(share);
  }
  stacks.forEach((weight, stack) => {
    self[data.stacks.node[stack]] += weight;
    if (data.stacks.instruction[stack] >= 0) instructions[data.stacks.instruction[stack]] += weight;
  });
  const under = self.slice();
  for (let node = under.length - 1; node >= 0; node--) {
    if (data.nodes.parent[node] >= 0) under[data.nodes.parent[node]] += under[node];
  }
  return { total, samples, self, under, stacks, threads, instructions };
}

/**
 * @param {Data} data
 * @param {number} node
 */
export function placeOf(data, node) {
  return data.places[data.nodes.place[node]];
}

/**
 * @template Key
 * @param {Map<Key, number>} sums
 * @param {Key} key
 * @param {number} weight
 */
export function addTo(sums, key, weight) {
  sums.set(key, (sums.get(key) ?? 0) + weight);
}

/**
 * @template Key
 * @param {Map<Key, number>} sums
 */
export function heaviestFirst(sums) {
  return [...sums].sort((a, b) => b[1] - a[1]);
}

/** @type {WeakMap<Data, { first: Int32Array, next: Int32Array }>} */
const childLinks = new WeakMap();

/**
 * Visits a node's children, or for -1 the roots.
 * @param {Data} data
 * @param {number} parent
 * @param {(node: number) => void} visit
 */
function eachChild(data, parent, visit) {
  let links = childLinks.get(data);
  if (!links) {
    const parents = data.nodes.parent;
    links = { first: new Int32Array(parents.length + 1).fill(-1), next: new Int32Array(parents.length) };
    for (let node = 0; node < parents.length; node++) {
      links.next[node] = links.first[parents[node] + 1];
      links.first[parents[node] + 1] = node;
    }
    childLinks.set(data, links);
  }
  for (let node = links.first[parent + 1]; node >= 0; node = links.next[node]) visit(node);
}

/**
 * Visits the nodes that have weight, depth first: each once on the way in, and once on the way out.
 * @param {App} app
 * @param {(node: number, isEntering: boolean) => void} visit
 */
function walk({ data, weights }, visit) {
  // A node is entered as itself, and left as its complement.
  const pending = /** @type {number[]} */ ([]);
  const descend = (/** @type {number} */ node) => weights.under[node] > 0 && pending.push(node);
  eachChild(data, -1, descend);
  for (let node; (node = pending.pop()) !== undefined; ) {
    visit(node < 0 ? ~node : node, node >= 0);
    if (node < 0) continue;
    pending.push(~node);
    eachChild(data, node, descend);
  }
}

/**
 * The weight under each key, counted once where a stack holds that key many times.
 * @template Key
 * @param {App} app
 * @param {(place: Place, index: number) => Key[]} keysOf
 */
export function totalsBy(app, keysOf) {
  /** @type {Map<Key, number>[]} */
  const [totals, open] = [new Map(), new Map()];
  const keys = app.data.places.map(keysOf);
  walk(app, (node, isEntering) => {
    for (const key of keys[app.data.nodes.place[node]]) {
      if (isEntering && !open.get(key)) addTo(totals, key, app.weights.under[node]);
      addTo(open, key, isEntering ? 1 : -1);
    }
  });
  return totals;
}

/**
 * The nodes in which a function is first entered, each with that function's self weight at and below it.
 * @param {App} app
 */
function firstEntries(app) {
  /** @type {Map<number, number>[]} */
  const [selves, open] = [new Map(), new Map()];
  walk(app, (node, isEntering) => {
    const id = placeOf(app.data, node).function;
    const first = open.get(id) ?? node;
    if (isEntering) addTo(selves, first, app.weights.self[node]);
    if (isEntering) open.set(id, first);
    else if (first === node) open.delete(id);
  });
  return selves;
}

/**
 * The weight of the stacks that end at each key.
 * @template Key
 * @param {App} app
 * @param {(place: Place, node: number) => Key} keyOf
 */
export function selfBy({ data, weights }, keyOf) {
  /** @type {Map<Key, number>} */
  const sums = new Map();
  weights.self.forEach((weight, node) => weight > 0 && addTo(sums, keyOf(placeOf(data, node), node), weight));
  return sums;
}

/**
 * @param {App} app
 * @returns {Call}
 */
export function rootCall(app) {
  return { function: -1, parent: null, total: app.weights.total, self: 0, nodes: [-1], weights: [], selves: [] };
}

/**
 * A call's callees, or bottom-up its callers, heaviest first. They are worked out when first asked for.
 * @param {App} app
 * @param {Call} call
 * @param {boolean} isBottomUp
 */
export function childCalls(app, call, isBottomUp) {
  const { data, weights } = app;
  if (call.children) return call.children;
  /** @type {Map<number, Call>} */
  const children = new Map();
  const add = (/** @type {number} */ node, /** @type {number} */ total, /** @type {number} */ self) => {
    if (node < 0 || total <= 0) return;
    const id = placeOf(data, node).function;
    const child = children.get(id) ?? { function: id, parent: call, total: 0, self: 0, nodes: [], weights: [], selves: [] };
    children.set(id, child);
    child.total += total;
    child.self += self;
    child.nodes.push(node);
    child.weights.push(total);
    child.selves.push(self);
  };
  if (!isBottomUp) call.nodes.forEach((parent) => eachChild(data, parent, (node) => add(node, weights.under[node], weights.self[node])));
  else if (call.parent) call.nodes.forEach((node, index) => add(data.nodes.parent[node], call.weights[index], call.selves[index]));
  else firstEntries(app).forEach((self, node) => add(node, weights.under[node], self));
  return (call.children = [...children.values()].sort((a, b) => (isBottomUp && b.self - a.self) || b.total - a.total));
}

/**
 * The line through which most of a call's weight goes.
 * @param {Data} data
 * @param {Call} call
 */
export function hottestPlace(data, call) {
  /** @type {Map<Place, number>} */
  const sums = new Map();
  call.nodes.forEach((node, index) => addTo(sums, placeOf(data, node), call.weights[index]));
  return heaviestFirst(sums)[0][0];
}

/**
 * @param {Data} data
 * @param {Place} place
 * @returns {Spot | null} Null unless the profile holds that line's text.
 */
export function spotOf(data, { file, line }) {
  return file !== null && line !== null && data.files[file].lines.some(({ number }) => number === line) ? { file, line } : null;
}

/**
 * `file:line`, or the binary where there is no line.
 * @param {Data} data
 * @param {Place} place
 */
export function whereIs(data, place) {
  if (place.file === null) return data.functions[place.function].module;
  return `${data.files[place.file].path.split(/[/\\]/).pop()}${place.line === null ? "" : `:${place.line}`}`;
}
