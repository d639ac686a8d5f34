// The first view: the answer, and then what holds for the whole run.
import { bytes, cell, duration, element, tableOf } from "./dom.js";
import { hotLines, matchingFunctions, phaseTable, processTable } from "./hottest.js";

const LISTED_THREADS = 50;
let areFindingsOpen = false;

/**
 * What stands between backticks is code.
 * @param {string} text
 */
function withCode(text) {
  return text.split("`").map((part, index) => (index % 2 ? element("code", {}, part) : part));
}

/**
 * One line until it is opened, so that the answer stays in sight. With no answer to give, it is open.
 * @param {Data} data
 */
function findingList({ findings, places }) {
  const finding = (/** @type {Finding} */ { code, message, fix }) =>
    element("div", { class: "finding" }, element("strong", {}, `${code}: `), message, fix && element("div", { class: "code" }, fix));
  const codes = [...new Set(findings.map(({ code }) => code))].join(", ");
  /** @type {HTMLDetailsElement} */
  const list = element("details", { id: "findings", toggle: () => (areFindingsOpen = list.open) },
    element("summary", {}, `${findings.length} ${findings.length > 1 ? "findings" : "finding"}: ${codes}`), findings.map(finding));
  list.open = areFindingsOpen || !places.length;
  return findings.length > 0 && list;
}

/** @param {App} app */
function reasonList({ data, state }) {
  if (!["cpu", "elapsed"].includes(state.measure.name) || state.search || !data.causes.length) return false;
  const title = state.range || state.thread !== null ? "Why the whole run is slow" : "Why it is slow";
  return element("section", { id: "reasons" }, element("h2", {}, title), element("ul", {}, data.causes.map(({ sentence }) => element("li", {}, withCode(sentence)))));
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
  if (threads.length < 2) return false;
  const hasMemory = threads.some(({ peak_bytes: peak, bytes: left }) => peak || left);
  const share = (/** @type {number | null} */ value) => cell("number", value === null ? "–" : `${value.toFixed(1)}%`);
  const size = (/** @type {number} */ count) => cell("number", count < 0 ? `-${bytes(-count)}` : bytes(count));
  const row = (/** @type {ThreadRow} */ thread) =>
    element("tr", {}, cell("number", duration(thread.alive_s * 1e9)),
      [thread.work_percent, thread.ready_percent, thread.wait_percent, thread.unknown_percent].map(share),
      hasMemory && [thread.bytes, thread.peak_bytes].map(size), cell("code wide", thread.name));
  const longest = [...threads].sort((a, b) => b.alive_s - a.alive_s).slice(0, LISTED_THREADS);
  const heading = `${longest.length < threads.length ? `${longest.length} of ${threads.length} threads` : "Threads"}, over the whole run`;
  const headings = ["#alive", "#work", "#ready", "#wait", "#unknown", ...(hasMemory ? ["#memory", "#peak"] : []), "thread"];
  return element("section", { id: "threads" }, element("h2", {}, heading), tableOf(headings, longest.map(row)));
}

/** @param {App} app */
export function overviewView(app) {
  const { data } = app;
  const mine = hotLines(app, "Your own lines, with what they call", true);
  const lines = hotLines(app, data.files.length ? "Hottest lines anywhere" : "Where it goes", false);
  const [matching, processes] = [matchingFunctions(app), processTable(app)];
  const none = !(mine || lines || matching) && element("p", { class: "empty" }, "Nothing matches this selection.");
  return element("div", {}, findingList(data), reasonList(app), matching, mine, !mine && processes, lines, none,
    phaseTable(app), mine && processes, rankTable(data), threadTable(data));
}
