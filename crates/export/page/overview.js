// The first view: findings, the hottest lines, and the ranks and threads.
import { amount, brief, cell, duration, element, shareCell, swatch, tableOf } from "./dom.js";
import { addTo, foundFunctions, heaviestFirst, placeOf, selfBy, spotOf, whereIs } from "./model.js";

const HOT_LINES = 12;
const LISTED_THREADS = 50;

/**
 * A place's `file:line`, as a link where its source is held.
 * @param {App} app
 * @param {Place} place
 */
export function sourceLink(app, place) {
  const [spot, text] = [spotOf(app.data, place), whereIs(app.data, place)];
  if (!spot) return element("span", { class: "faint" }, text);
  const click = () => app.change({ tab: "source", spot });
  return element("button", { class: "link", title: app.data.files[spot.file].path, click }, text);
}

/**
 * For each node, the innermost one at or above it in the user's own code, and the one that this called; else -1.
 * @param {Data} data
 */
function ownAncestors(data) {
  const [own, callee] = [0, 1].map(() => new Int32Array(data.nodes.place.length).fill(-1));
  data.nodes.parent.forEach((parent, node) => {
    if (placeOf(data, node).own) own[node] = node;
    else if (parent >= 0 && own[parent] >= 0) [own[node], callee[node]] = [own[parent], own[parent] === parent ? node : callee[parent]];
  });
  return { own, callee };
}

/**
 * @param {App} app
 * @param {(node: number) => number} chargedTo
 * @param {(node: number) => number} calleeOf
 */
function hotLines(app, chargedTo, calleeOf) {
  const { data, weights } = app;
  // The same line may be inlined in one caller and not in another.
  const firsts = /** @type {Map<string, Place>} */ (new Map());
  const lines = data.places.map((place) => {
    const key = `${place.function}:${place.file}:${place.line}`;
    return firsts.get(key) ?? (firsts.set(key, place), place);
  });
  const lineOf = (/** @type {number} */ node) => lines[data.nodes.place[chargedTo(node)]];
  const found = foundFunctions(app);
  const sums = heaviestFirst(selfBy(app, (_, node) => lineOf(node))).filter(([place]) => found?.has(place.function) ?? true);
  const callees = new Map(sums.slice(0, HOT_LINES).map(([place]) => [place, /** @type {Map<number, number>} */ (new Map())]));
  weights.self.forEach((weight, node) => {
    const called = weight > 0 && calleeOf(node) >= 0 && callees.get(lineOf(node));
    if (called) addTo(called, placeOf(data, calleeOf(node)).function, weight);
  });
  const rows = sums.slice(0, HOT_LINES).map(([place, weight]) => {
    const { name, colour, language } = data.functions[place.function];
    const text = data.files[place.file ?? -1]?.lines.find(({ number }) => number === place.line)?.text.trim() ?? "";
    const [callee] = heaviestFirst(callees.get(place) ?? new Map()).filter(([, part]) => part >= weight / 10);
    return element("tr", {},
      shareCell(app, weight),
      cell("number", amount(app, weight)),
      element("td", { class: "code name", title: `${name} (${language})` }, swatch(colour), brief(name)),
      cell("code", sourceLink(app, place)),
      cell("code wide", text, callee ? element("span", { class: "callee" }, `  → ${brief(data.functions[callee[0]].name)}`) : null));
  });
  if (!rows.length) return element("p", { class: "empty" }, "Nothing matches this selection.");
  return tableOf(["#share", `#${app.state.measure.unit}`, ...(data.files.length ? ["function", "where", "source"] : ["name", "", ""])], rows);
}

/** @param {Data} data */
function rankTable({ ranks }) {
  if (!ranks) return [];
  const time = (/** @type {number | null} */ milliseconds) => cell("number", milliseconds === null ? "" : duration(milliseconds * 1e6));
  const row = (/** @type {Rank} */ rank) =>
    element("tr", {}, cell("number", `${rank.rank}`), time(rank.time_ms), time(rank.mpi_time_ms),
      cell("number", `${rank.over_mean_percent.toFixed(1)}%`), cell("wide", rank.host));
  return [element("h2", {}, ranks.verdict), tableOf(["#rank", "#total", "#in MPI", "#vs mean", "host"], ranks.ranks.map(row))];
}

/** @param {Data} data */
function threadTable({ timeline: { threads } }) {
  if (threads.length < 2) return [];
  const share = (/** @type {number | null} */ value) => cell("number", value === null ? "–" : `${value.toFixed(1)}%`);
  const row = (/** @type {ThreadRow} */ thread) =>
    element("tr", {}, cell("number", duration(thread.alive_s * 1e9)), share(thread.work_percent), share(thread.wait_percent),
      share(thread.unknown_percent), cell("code wide", thread.name));
  const longest = [...threads].sort((a, b) => b.alive_s - a.alive_s).slice(0, LISTED_THREADS);
  const heading = `${longest.length < threads.length ? `${longest.length} of ${threads.length} threads` : "Threads"}, over the whole run`;
  return [element("h2", {}, heading), tableOf(["#alive", "#work", "#wait", "#unknown", "thread"], longest.map(row))];
}

/** @param {App} app */
export function overviewView(app) {
  const { data, weights } = app;
  const finding = (/** @type {Finding} */ { code, message, fix }) =>
    element("div", { class: "finding" }, element("strong", {}, `${code}: `), message, fix && element("div", { class: "code" }, fix));
  const { own, callee } = ownAncestors(data);
  const moved = weights.self.reduce((sum, weight, node) => sum + (callee[node] >= 0 ? weight : 0), 0);
  const yours = moved > 0 && moved >= weights.total / 10
    ? [element("h2", {}, "Your hottest lines, with the library code that they call"),
      hotLines(app, (node) => (own[node] >= 0 ? own[node] : node), (node) => callee[node])]
    : [];
  const heading = data.files.length ? (yours.length ? "Hottest lines anywhere" : "Hottest lines") : "Where it goes";
  return element("div", {}, data.findings.map(finding), yours, element("h2", {}, heading), hotLines(app, (node) => node, () => -1),
    rankTable(data), threadTable(data));
}
