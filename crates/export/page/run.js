// The overview's parts that hold for the whole run, whatever is selected.
import { cell, element, nameSpan, tableOf, withCode } from "page/dom.js";
import { bytes, duration, whereIs } from "page/format.js";
import { causeText } from "page/links.js";

const LISTED_THREADS = 50;

/**
 * @param {App} app
 * @param {Cause[]} causes
 */
export function reasonList({ data }, causes) {
  const reason = (/** @type {Cause} */ cause) => {
    const place = cause.line === null ? cause.function && nameSpan(cause.function) : whereIs(data, { file: cause.file, line: cause.line });
    return element("div", { class: "reason" }, place && element("div", { class: "code" }, place), causeText(cause));
  };
  return causes.length > 0 && element("section", { id: "reasons" }, element("h2", {}, "Why the run is slow"), causes.map(reason));
}

/** @param {Measure} measure */
export function findingList({ findings }) {
  // The modules of a package share one fix, which stands after the last of them.
  const finding = (/** @type {Finding} */ { code, message, fix }, /** @type {number} */ index) =>
    element("div", { class: "finding" }, element("strong", {}, `${code}: `), withCode(message),
      fix && fix !== findings[index + 1]?.fix && element("div", {}, element("strong", {}, "Fix: "), withCode(fix)));
  return findings.length > 0 && element("section", { id: "findings" }, element("h2", {}, "Findings"), findings.map(finding));
}

/** @param {Data} data */
export function rankTable({ ranks }) {
  const row = (/** @type {Rank} */ rank) =>
    element("tr", {}, [`${rank.number}`, rank.total, rank.inMpi, `${rank.overMeanPercent.toFixed(1)}%`].map((text) => cell("number", text)), cell("label", rank.host));
  return ranks && element("section", {}, element("h2", {}, ranks.verdict), tableOf("figures", ["#rank", "#total", "#in MPI", "#vs mean", "host"], ranks.ranks.map(row)));
}

/** @param {App} app */
export function threadTable(app) {
  const { threads } = app.data.timeline;
  if (threads.length < 2) return false;
  const share = (/** @type {number | null} */ value) => (value === null ? null : `${value.toFixed(1)}%`);
  const hasMemory = threads.some((thread) => thread.peakBytes || thread.bytes);
  /** @type {[string, (thread: Thread) => string | null][]} */
  const all = [
    ["alive", (thread) => duration(thread.aliveNs)],
    ["work", (thread) => share(thread.workPercent)],
    ["ready", (thread) => share(thread.readyPercent)],
    ["wait", (thread) => share(thread.waitPercent)],
    ["unknown", (thread) => share(thread.unknownPercent)],
    ["of the path", (thread) => share(thread.pathPercent)],
    ["memory", (thread) => (hasMemory ? bytes(thread.bytes) : null)],
    ["peak", (thread) => (hasMemory ? bytes(thread.peakBytes) : null)],
  ];
  const columns = all.filter(([, text]) => threads.some(text));
  const row = (/** @type {number} */ thread) =>
    element("tr", {}, cell("code label", element("button", { class: "link", click: () => app.change({ thread }) }, threads[thread].name)),
      columns.map(([, text]) => cell("number", text(threads[thread]) ?? "–")));
  const importance = threads.map(({ pathPercent, workPercent, aliveNs }) => (pathPercent ?? 0) * app.data.timeline.end + (workPercent + 1) * aliveNs);
  const listed = [...threads.keys()].sort((a, b) => importance[b] - importance[a]).slice(0, LISTED_THREADS);
  const heading = `${listed.length < threads.length ? `The ${listed.length} busiest of ${threads.length} threads` : "Threads"}, over the whole run`;
  const table = tableOf("figures", ["thread", ...columns.map(([name]) => `#${name}`)], listed.map(row));
  return element("section", { id: "threads" }, element("h2", {}, heading), element("div", { class: "sideways" }, table));
}
