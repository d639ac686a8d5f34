// The assembly of the function that a line runs in, with its jumps drawn.
import { cell, element, nameSpan, tableOf } from "page/dom.js";
import { count, whereIs } from "page/format.js";
import { heatCell } from "page/links.js";
import { heaviestFirst, sumsBy } from "page/weights.js";

/** As in `annotate --asm`: the least shares of a hot loop and of a lone instruction, which has so many on each side. */
const LEAST_OF_A_LOOP = 0.01;
const LEAST_OF_AN_INSTRUCTION = 0.005;
const CONTEXT = 2;
const MOST_TRACKS = 8;

/**
 * Gives the instruction at which a stack ends, if it is the line's own or was inlined there, and otherwise -1.
 * @param {App} app
 * @param {Spot} spot
 */
function instructionsOf({ data: { stacks, places }, tree }, { file, line }) {
  const isHere = places.map((place) => place.file === file && place.line === line);
  const holdsLine = (/** @type {number} */ node) => {
    let at = node;
    while (!isHere[tree.place[at]] && places[tree.place[at]].inlined && tree.parent[at] >= 0) at = tree.parent[at];
    return isHere[tree.place[at]];
  };
  return (/** @type {number} */ stack) => (stacks.instruction[stack] >= 0 && holdsLine(stacks.node[stack]) ? stacks.instruction[stack] : -1);
}

/**
 * The listing in which most of a line's own time falls.
 * @param {App} app
 * @param {Spot} spot
 * @returns {Listing | undefined}
 */
export function listingOf(app, spot) {
  const [{ listings }, instructionOf] = [app.data, instructionsOf(app, spot)];
  const listingAt = listings.flatMap(({ instructions }, index) => instructions.map(() => index));
  const [hottest] = heaviestFirst(sumsBy(app.weights.stacks, listings.length, (stack) => listingAt[instructionOf(stack)] ?? -1));
  return listings[hottest] ?? listings.find(({ instructions }) => instructions.some((one) => one.file === spot.file && one.line === spot.line));
}

/**
 * @param {Listing} listing
 * @param {Float64Array} shares By instruction.
 */
function hotPart({ loops }, shares) {
  const isHot = new Uint8Array(shares.length);
  for (const members of loops) {
    if (members.reduce((sum, index) => sum + shares[index], 0) >= LEAST_OF_A_LOOP) members.forEach((index) => (isHot[index] = 1));
  }
  const least = Math.min(LEAST_OF_AN_INSTRUCTION, Math.max(...shares));
  const others = [...shares.keys()].filter((index) => !isHot[index] && shares[index] > 0 && shares[index] >= least);
  for (const index of others) isHot.fill(1, Math.max(0, index - CONTEXT), index + CONTEXT + 1);
  return isHot;
}

/**
 * Gives each jump between two rows a track of its own, the shortest nearest to the code.
 * @param {[number, number][]} jumps
 */
function onTracks(jumps) {
  const placed = /** @type {{ low: number, high: number, to: number, track: number, isBack: boolean }[]} */ ([]);
  for (const [from, to] of jumps.sort((a, b) => Math.abs(a[0] - a[1]) - Math.abs(b[0] - b[1]))) {
    const [low, high] = [Math.min(from, to), Math.max(from, to)];
    const taken = new Set(placed.filter((other) => other.low <= high && low <= other.high).map(({ track }) => track));
    const track = [...Array(MOST_TRACKS).keys()].find((free) => !taken.has(free));
    if (track !== undefined) placed.push({ low, high, to, track, isBack: to <= from });
  }
  return placed;
}

/**
 * @param {App} app
 * @param {Listing} listing
 * @param {Spot} spot
 * @param {boolean} isWhole
 */
export function assemblyTable(app, listing, spot, isWhole) {
  const [{ data }, { instructions, first }] = [app, listing];
  const weighBy = (/** @type {(stack: number) => number} */ instructionOf) =>
    sumsBy(app.weights.stacks, instructions.length, (stack) => {
      const index = instructionOf(stack) - first;
      return index < instructions.length ? index : -1;
    });
  const [weights, ofLine] = [weighBy((stack) => data.stacks.instruction[stack]), weighBy(instructionsOf(app, spot))];
  const [hottest] = heaviestFirst(ofLine);
  const isHere = (/** @type {Instruction} */ one) => one.file === spot.file && one.line === spot.line;
  const isHot = hotPart(listing, weights.map((weight) => weight / app.weights.total));
  const isShown = instructions.map((_, index) => isWhole || isHot[index] === 1 || ofLine[index] > 0);
  /** Each is one instruction, or a run of those that are left out. */
  const runs = /** @type {number[][]} */ ([]);
  const rowOf = instructions.map((_, index) => {
    if (index === 0 || isShown[index] || isShown[index - 1]) runs.push([]);
    runs[runs.length - 1].push(index);
    return runs.length - 1;
  });
  const jumps = onTracks(instructions.flatMap(({ target }, index) => (target !== null && isShown[index] && isShown[target] ? [[rowOf[index], rowOf[target]]] : [])));
  const arrow = (/** @type {typeof jumps[0]} */ { low, high, to, track, isBack }) =>
    element("i", { class: `jump ${isBack ? "back" : ""} ${to === low ? "up" : "down"}`, style: `--track:${track};--rows:${high - low}` });
  const rows = runs.map((run, row) => {
    const one = instructions[run[0]];
    const heat = heatCell(app, run.reduce((sum, index) => sum + weights[index], 0), 0.7);
    const gutter = cell("gutter", jumps.filter(({ low }) => low === row).map(arrow));
    if (!isShown[run[0]]) return element("tr", { class: "code faint" }, heat, cell(""), gutter, cell("", `⋯ ${count(run.length, "instruction")}`), cell(""));
    const line = one.line === null || one.file === null ? "" : one.file === spot.file ? `${one.line}` : whereIs(data, one);
    const style = run[0] === hottest ? "code here hottest" : isHere(one) || ofLine[run[0]] > 0 ? "code here" : "code";
    return element("tr", { class: style }, heat, cell("number faint", one.address), gutter, cell("", one.text), cell("faint", line));
  });
  const table = tableOf("listing", ["#self", "#address", "", element("th", {}, nameSpan(data.functions[listing.function].name)), "line"], rows);
  table.style.setProperty("--tracks", `${Math.max(-1, ...jumps.map(({ track }) => track)) + 1}`);
  return table;
}
