// What a search finds. A stack matches if anything in it does.
import { childCalls } from "page/calls.js";
import { waitNote } from "page/format.js";
import { passingThrough } from "page/weights.js";

/** @typedef {{ among: string, places?: Mask, ofStack?: (stack: number) => boolean, threads?: Mask }} Candidates */

/**
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item, index: number) => unknown} isWanted
 */
function maskOf(items, isWanted) {
  const mask = new Uint8Array(items.length);
  items.forEach((item, index) => (mask[index] = isWanted(item, index) ? 1 : 0));
  return mask.includes(1) ? mask : undefined;
}

/**
 * The places to look in, best first. A thread named `python` must not make a search for "py" match everything.
 * @param {App} app
 * @param {string} wanted In lower case.
 * @returns {Generator<Candidates>}
 */
function* candidates({ data, measure, textOf }, wanted) {
  const has = (/** @type {string} */ text) => text.toLowerCase().includes(wanted);
  const isNamed = (/** @type {Name} */ { whole, scope, own }) => has(whole) || (whole !== own && has(scope + own));
  const inStacks = (/** @type {(text: string) => boolean} */ isWanted, /** @type {Mask | undefined} */ callees = undefined) => {
    const phases = maskOf(data.phases, isWanted);
    const waits = maskOf(data.waits, (wait) => measure.hasWaits && wait.kind && [wait.kind, waitNote(wait)].some(isWanted));
    const { callee, phase, waitOfMine } = data.stacks;
    const isFound = (/** @type {number} */ stack) => Boolean(callees?.[callee[stack]] || phases?.[phase[stack]] || waits?.[waitOfMine[stack]]);
    return (callees || phases || waits) && isFound;
  };

  const [, path = "", line = ""] = /^(.+):(\d*)$/.exec(wanted) ?? [];
  const functions = maskOf(data.functions, ({ name, module }) => isNamed(name) || has(module));
  const files = maskOf(data.files, (file) => has(file.path));
  const ended = maskOf(data.files, (file) => path && `/${file.path.toLowerCase()}`.replaceAll("\\", "/").endsWith(`/${path.replace(/^\.?\//, "")}`));
  const isAt = (/** @type {Place} */ place) => ended?.[place.file ?? -1] && (!line || place.line === Number(line));
  const places = maskOf(data.places, (place) => functions?.[place.function] || files?.[place.file ?? -1] || isAt(place));
  yield { among: "", places, ofStack: inStacks((text) => text.toLowerCase() === wanted, maskOf(data.callees, isNamed)) };

  const causes = measure.causes.filter(({ code }) => has(code));
  const hasCause = (/** @type {Place} */ place) => causes.some(({ file, line }) => line !== null && file === place.file && line === place.line);
  yield { among: "in lines", places: maskOf(data.places, (place, index) => has(textOf[index]?.text ?? "") || hasCause(place)) };
  yield { among: "in phases and waits", ofStack: inStacks(has) };

  const commands = maskOf(data.commands, ({ gist, whole }) => has(gist) || has(whole ?? ""));
  yield { among: "in threads and commands", threads: maskOf(data.timeline.threads, ({ name }, thread) => has(name) || commands?.[data.processes[thread]]) };
}

/**
 * Null without a search.
 * @param {App} app
 * @param {(ofStacks: Mask | null, ofThreads: Mask | null) => Weights} weighWithin The selection, narrowed further.
 * @returns {Matches | null}
 */
export function findMatches(app, weighWithin) {
  // What was copied from the page may begin with one of its marks.
  const wanted = app.state.search.replace(/^\s*(→|->|…)/, "").trim().toLowerCase();
  if (!wanted) return null;
  const none = () => new Uint8Array(app.data.stacks.node.length);
  for (const { among, places, ofStack, threads } of candidates(app, wanted)) {
    if (!places && !ofStack && !threads) continue;
    const stacks = places ? passingThrough(app, places) : none();
    for (let stack = 0; ofStack && stack < stacks.length; stack++) stacks[stack] ||= Number(ofStack(stack));
    const weights = threads ? weighWithin(null, threads) : weighWithin(stacks, null);
    const isInTree = places && app.tree.place.some((place, node) => places[place] && weights.under[node] > 0);
    if (weights.total > 0) return { among, places: isInTree ? places : null, weights };
  }
  return { among: "", places: null, weights: weighWithin(none(), null) };
}

/**
 * @param {App} app
 * @param {Call} call
 */
export function isMatch({ tree, matches }, call) {
  return call.nodes.some((node) => matches?.places?.[tree.place[node]]);
}

/**
 * How much of a call's weight is in matching stacks.
 * @param {App} app
 * @param {Call} call
 */
export function matchedIn({ matches }, call) {
  let sum = 0;
  for (const node of call.nodes) sum += matches?.weights.under[node] ?? 0;
  return sum;
}

/**
 * Where no place matches, it is the deepest call that holds most of the matching stacks.
 * @param {App} app
 * @param {Call} root Of the tree from the top.
 */
export function heaviestMatch(app, root) {
  const { matches } = app;
  let [best, most] = [/** @type {Call | null} */ (null), 0];
  for (const pending = [root]; matches && pending.length; ) {
    for (const call of childCalls(app, pending.pop() ?? root)) {
      const weight = matchedIn(app, call);
      if (!matches.places) {
        if (weight > matches.weights.total / 2 || (!best && weight > 0)) pending.push((best = call));
      } else if (weight > most) {
        if (isMatch(app, call)) [best, most] = [call, weight];
        else pending.push(call);
      }
    }
  }
  return best;
}
