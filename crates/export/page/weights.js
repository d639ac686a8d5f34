// Sums over the selected samples. Nothing here touches the page.

/**
 * What lasts, as a wait does, counts for its part inside the range.
 * @param {Rows} rows
 * @param {number[]} kinds
 * @param {number[]} buckets
 */
function sharesInside({ kind, first, buckets }, kinds, [from, to]) {
  const [shares, isCounted] = [new Float64Array(kind.length), new Uint8Array(Math.max(...kinds) + 1)];
  for (const counted of kinds) isCounted[counted] = 1;
  for (let row = 0; row < kind.length; row++) {
    if (!isCounted[kind[row]]) continue;
    shares[row] = Math.max(0, Math.min(to, first[row] + buckets[row]) - Math.max(from, first[row])) / buckets[row];
  }
  return shares;
}

/**
 * The peak within a range is the gains less the releases, up to the bucket with the highest total.
 * @param {Rows} rows
 * @param {number[]} changes
 * @param {number[]} buckets
 */
function sharesAtPeak({ kind, first, weight }, [gained, released], [from, to]) {
  const signs = kind.map((one) => Number(one === gained) - Number(one === released));
  const steps = new Float64Array(to);
  signs.forEach((sign, row) => {
    if (sign && first[row] < to) steps[Math.max(from, first[row])] += sign * weight[row];
  });
  let [level, highest, peak] = [0, -Infinity, from];
  for (let bucket = from; bucket < to; bucket++) {
    level += steps[bucket];
    if (level > highest) [highest, peak] = [level, bucket];
  }
  return signs.map((sign, row) => (first[row] <= peak ? sign : 0));
}

/**
 * By row, how much of it a measure and a range of time select.
 * @param {Unpacked} report
 * @param {Measure} measure
 * @param {Stretch | null} range
 */
export function select({ data, rows }, measure, range) {
  const buckets = range ? range.map((column) => column / data.bucketColumns) : [0, Infinity];
  return range && measure.changes ? sharesAtPeak(rows, measure.changes, buckets) : sharesInside(rows, measure.kinds, buckets);
}

/**
 * @param {Unpacked} report
 * @param {Float64Array} shares
 * @param {Mask | null} ofStacks
 * @param {Mask | null} ofThreads
 * @returns {Weights}
 */
export function weigh({ data, rows, tree }, shares, ofStacks, ofThreads) {
  const [self, stacks, threads] = [tree.place, data.stacks.node, data.timeline.threads].map(({ length }) => new Float64Array(length));
  const { stack, thread, weight, count } = rows;
  let total = 0;
  let samples = 0;
  for (let row = 0; row < shares.length; row++) {
    if (!shares[row] || (ofStacks && !ofStacks[stack[row]]) || (ofThreads && !ofThreads[thread[row]])) continue;
    const part = weight[row] * shares[row];
    stacks[stack[row]] += part;
    threads[thread[row]] += part;
    total += part;
    samples += shares[row] > 0 ? count[row] : -count[row];
  }
  const nodes = data.stacks.node;
  for (let index = 0; index < stacks.length; index++) self[nodes[index]] += stacks[index];
  const [under, { parent }] = [self.slice(), tree];
  for (let node = under.length - 1; node >= 0; node--) {
    if (parent[node] >= 0) under[parent[node]] += under[node];
  }
  return { total, samples, self, under, stacks, threads };
}

/**
 * The stacks that hold one of these places.
 * @param {Unpacked} report
 * @param {Mask} places
 */
export function passingThrough({ data, tree }, places) {
  const [nodes, stacks] = [new Uint8Array(tree.place.length), new Uint8Array(data.stacks.node.length)];
  for (let node = 0; node < nodes.length; node++) {
    if (!places[tree.place[node]]) continue;
    nodes.fill(1, node, tree.end[node]);
    node = tree.end[node] - 1;
  }
  for (let stack = 0; stack < stacks.length; stack++) stacks[stack] = nodes[data.stacks.node[stack]];
  return stacks;
}

/**
 * Visits each node that has weight and is the first of its key on its stack, so that recursion counts once.
 * @param {App} app
 * @param {number} keys How many there are.
 * @param {(node: number) => number} keyOf -1 for none.
 * @param {(node: number, key: number) => void} visit
 */
export function eachFirst({ tree, weights }, keys, keyOf, visit) {
  const openUntil = new Int32Array(keys);
  for (let node = 0; node < tree.end.length; node = weights.under[node] > 0 ? node + 1 : tree.end[node]) {
    const key = weights.under[node] > 0 ? keyOf(node) : -1;
    if (key < 0 || node < openUntil[key]) continue;
    openUntil[key] = tree.end[node];
    visit(node, key);
  }
}

/**
 * The weight under each key.
 * @param {App} app
 * @param {number} keys
 * @param {(node: number) => number} keyOf
 */
export function totalsBy(app, keys, keyOf) {
  const totals = new Float64Array(keys);
  eachFirst(app, keys, keyOf, (node, key) => (totals[key] += app.weights.under[node]));
  return totals;
}

/**
 * Adds weights up by the key of their index. A key of -1 is none.
 * @param {Float64Array} weights
 * @param {number} keys
 * @param {(index: number) => number} keyOf
 */
export function sumsBy(weights, keys, keyOf) {
  const sums = new Float64Array(keys);
  for (let index = 0; index < weights.length; index++) {
    const key = weights[index] ? keyOf(index) : -1;
    if (key >= 0) sums[key] += weights[index];
  }
  return sums;
}

/**
 * The indexes that have weight.
 * @param {Float64Array} sums
 */
export function heaviestFirst(sums) {
  const indexes = [];
  for (let index = 0; index < sums.length; index++) if (sums[index] > 0) indexes.push(index);
  return indexes.sort((a, b) => sums[b] - sums[a]);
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
 * @returns {[Key, number] | undefined}
 */
export function heaviestOf(sums) {
  return [...sums].sort((a, b) => b[1] - a[1])[0];
}

/**
 * Runs `compute` again only when an argument is another than the last time.
 * @template {unknown[]} Given
 * @template Result
 * @param {(...given: Given) => Result} compute
 * @returns {(...given: Given) => Result}
 */
export function remembered(compute) {
  /** @type {{ given: Given, result: Result } | undefined} */
  let last;
  return (...given) => {
    if (!last || last.given.some((value, index) => value !== given[index])) last = { given, result: compute(...given) };
    return last.result;
  };
}
