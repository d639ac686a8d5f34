// Which source line to open on.
import { heaviestFirst, sumsBy, totalsBy } from "page/weights.js";

/**
 * @param {Unpacked} report
 * @param {number} place
 * @returns {Spot | null} Null unless the profile holds that line's text.
 */
export function spotOf({ data, textOf }, place) {
  const [{ file }, text] = [data.places[place], textOf[place]];
  return file !== null && text ? { file, line: text.number } : null;
}

/**
 * The hottest wanted line whose text is held: the user's own by what `--mine` charges it, or else any by what ran in it.
 * Where the wanted lines mostly call others, it is the one with the most under it.
 * @param {App} app
 * @param {Weights} weights
 * @param {(place: number) => unknown} isWanted
 * @param {number} least What some wanted line must have under it.
 */
export function hottestSpot(app, weights, isWanted, least = 0) {
  const { data, tree, lineOf, textOf } = app;
  const lineAt = (/** @type {number} */ node) => lineOf[tree.place[node]];
  const wantedBy = (/** @type {Float64Array} */ sums) => heaviestFirst(sums).filter((place) => textOf[place] && isWanted(place));
  const totals = totalsBy({ ...app, weights }, lineOf.length, lineAt);
  const [widest] = wantedBy(totals);
  if (totals[widest] < least) return null;
  const first = (/** @type {Float64Array} */ sums, isOwnOnly = false) => {
    const places = wantedBy(sums).filter((place) => !isOwnOnly || data.places[place].own);
    return places.reduce((sum, place) => sum + sums[place], 0) >= totals[widest] / 10 ? places[0] : undefined;
  };
  const place =
    first(sumsBy(weights.stacks, lineOf.length, (stack) => lineAt(data.stacks.mine[stack])), true) ??
    first(sumsBy(weights.self, lineOf.length, lineAt)) ??
    widest;
  return place === undefined ? null : spotOf(app, place);
}

/**
 * The hottest match of the search, or else the hottest line of the focus, or else of all.
 * @param {App} app
 */
export function leadingSpot(app) {
  const { matches, focused, weights } = app;
  const among = (/** @type {Weights} */ counted, /** @type {Mask | null} */ places, least = 0) => hottestSpot(app, counted, (place) => !places || places[place], least);
  // What matches may have no source, so the line that calls it stands in.
  const match = matches && (among(matches.weights, matches.places, matches.weights.total / 10) ?? among(matches.weights, null));
  return match ?? among(weights, focused) ?? among(weights, null);
}
