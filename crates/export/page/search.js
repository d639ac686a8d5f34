// What the search text matches: places, by their function, their file, their binary or their `file:line`.
import { totalsBy, whereIs } from "./model.js";

/**
 * Null without a search.
 * @param {App} app
 * @returns {Matches | null}
 */
export function findMatches(app) {
  const { data, state, weights } = app;
  if (!state.search) return null;
  const has = (/** @type {string} */ text) => text.toLowerCase().includes(state.search.toLowerCase());
  const named = data.functions.map(({ name, module }) => has(name) || has(module));
  const filed = data.files.map(({ path }) => has(path));
  const places = data.places.map((place) => named[place.function] || Boolean(filed[place.file ?? -1]) || whereIs(data, place) === state.search);
  const above = new Uint8Array(weights.under.length);
  let heaviest = -1;
  for (let node = above.length - 1; node >= 0; node--) {
    const isFound = places[data.nodes.place[node]] && weights.under[node] > 0;
    if (isFound && weights.under[node] >= (weights.under[heaviest] ?? 0)) heaviest = node;
    if ((isFound || above[node]) && data.nodes.parent[node] >= 0) above[data.nodes.parent[node]] = 1;
  }
  return { has, places, above, heaviest, total: totalsBy(app, (_, place) => (places[place] ? [0] : [])).get(0) ?? 0 };
}

/**
 * @param {App} app
 * @param {Call} call
 */
export function isMatch({ data, matches }, call) {
  return call.nodes.some((node) => matches?.places[data.nodes.place[node]]);
}
