// The state in the page's address, so that a reload, Back and a copied link keep it.

/**
 * A time in the timeline's columns, as seconds.
 * @param {Data} data
 * @param {number} column
 */
export function secondsAt({ timeline }, column) {
  return `${Number(((column * timeline.columnNs) / 1e9).toPrecision(6))}`;
}

/**
 * Only what differs from the opening state is named.
 * @param {Data} data
 * @param {State} state
 */
export function addressOf(data, { tab, measure, thread, range, search, spot }) {
  const fields = {
    view: tab !== data.tab && tab,
    measure: measure.name !== data.measure && measure.name,
    thread: thread !== null && `${thread}`,
    from: range && secondsAt(data, range[0]),
    to: range && secondsAt(data, range[1]),
    search,
    file: spot && data.files[spot.file].path,
    line: spot && `${spot.line}`,
  };
  return `#${new URLSearchParams(Object.entries(fields).flatMap(([name, value]) => (value ? [[name, value]] : [])))}`;
}

/**
 * Whatever this report does not hold is left as it opens.
 * @param {Data} data
 * @param {string[]} tabs
 * @param {string} address
 * @returns {State}
 */
export function stateAt(data, tabs, address) {
  const fields = new URLSearchParams(address.slice(1));
  const { columns, columnNs, threads } = data.timeline;
  const edge = (/** @type {string} */ name, /** @type {number} */ otherwise) => {
    const bucket = Math.round((Number(fields.get(name) ?? NaN) * 1e9) / columnNs / data.bucketColumns);
    return Number.isNaN(bucket) ? otherwise : Math.max(0, Math.min(columns, bucket * data.bucketColumns));
  };
  const [from, to] = [edge("from", 0), edge("to", columns)];
  const measure = (/** @type {string | null} */ wanted) => data.measures.find(({ name }) => name === wanted);
  const thread = Number(fields.get("thread") ?? NaN);
  const file = data.files.findIndex(({ path, lines }) => path === fields.get("file") && lines.length);
  return {
    tab: tabs.find((id) => id === fields.get("view")) ?? data.tab,
    measure: measure(fields.get("measure")) ?? measure(data.measure) ?? data.measures[0],
    thread: threads[thread] ? thread : null,
    range: from < to && (fields.has("from") || fields.has("to")) ? [from, to] : null,
    search: fields.get("search") ?? "",
    spot: file < 0 ? null : { file, line: Number(fields.get("line")) },
  };
}
