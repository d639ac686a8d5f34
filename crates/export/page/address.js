// The state in the page's address, so that a reload, Back and a copied link keep it.
import { secondsAt } from "page/format.js";

export const FEWEST_ROWS = 10;

/**
 * The nearest edge of a bucket, in columns.
 * @param {Data} data
 * @param {number} seconds
 */
export function edgeAt({ timeline, bucketColumns }, seconds) {
  const bucket = Math.round((seconds * 1e9) / timeline.columnNs / bucketColumns);
  return Math.max(0, Math.min(timeline.columns, bucket * bucketColumns));
}

/**
 * @param {Data} data
 * @param {State} state
 */
function fieldsOf(data, { measure, range, window, focus, spot, opened, ...plain }) {
  const [from, to] = range?.map((column) => secondsAt(data, column)) ?? [];
  return {
    ...plain,
    measure: measure?.name,
    from,
    to,
    window: window?.map((column) => secondsAt(data, column)).join("_"),
    focus: focus === null || typeof focus === "string" ? focus : `${data.files[focus.file].path}:${focus.line}`,
    file: spot && data.files[spot.file].path,
    line: spot?.line,
    opened: [...opened].map(([key, count]) => `${key}-${count}`).join("_"),
  };
}

/**
 * Only what differs from the opening state is named.
 * @param {Data} data
 * @param {State} state
 */
export function addressOf(data, state) {
  const opening = new Map(Object.entries(fieldsOf(data, stateAt(data, ""))));
  const chosen = Object.entries(fieldsOf(data, state)).filter(([name, value]) => value !== opening.get(name));
  return `#${new URLSearchParams(chosen.map(([name, value]) => [name, `${value}`]))}`;
}

/**
 * @param {Data} data
 * @param {string} text
 * @returns {Focus | null}
 */
function focusNamed({ functions, files }, text) {
  if (text && functions.some(({ name }) => name.whole === text)) return text;
  const [, wanted, line] = /^(.*):(\d+)$/s.exec(text) ?? [];
  const file = files.findIndex(({ path }) => path === wanted);
  return file < 0 ? null : { file, line: Number(line) };
}

/**
 * Whatever this report does not hold is left as it opens.
 * @param {Data} data
 * @param {string} address
 * @returns {State}
 */
export function stateAt(data, address) {
  const [fields, { opening }] = [new URLSearchParams(address.slice(1)), data];
  const number = (/** @type {string} */ name) => (/^\d+$/.test(fields.get(name) ?? "") ? Number(fields.get(name)) : null);
  const index = (/** @type {string} */ name, /** @type {unknown[]} */ items) => ((number(name) ?? Infinity) < items.length ? number(name) : null);
  const oneOf = (/** @type {string} */ name, /** @type {string[]} */ ...words) => words.find((word) => word === fields.get(name));
  const stretch = (/** @type {(string | null)[]} */ edges) => {
    const [from, to] = [0, Infinity].map((otherwise, side) => edgeAt(data, Number(edges[side] ?? otherwise)));
    return from < to && edges.some(Boolean) ? /** @type {Stretch} */ ([from, to]) : null;
  };
  const file = data.files.findIndex(({ path, lines }) => path === fields.get("file") && lines.length);
  const opened = [...(fields.get("opened") ?? "").matchAll(/([a-z\d]+)-(\d+)/g)];
  return {
    view: fields.get("view") ?? opening.view,
    measure: data.measures.find(({ name }) => name === fields.get("measure")) ?? null,
    thread: index("thread", data.timeline.threads),
    range: stretch([fields.get("from"), fields.get("to")]),
    window: stretch(fields.get("window")?.split("_") ?? []),
    search: fields.get("search") ?? "",
    focus: focusNamed(data, fields.get("focus") ?? ""),
    spot: file < 0 ? null : { file, line: number("line") ?? 0 },
    zoom: index("zoom", data.nodes.place),
    opened: new Map(opened.map(([, key, count]) => [key, Number(count)])),
    sort: oneOf("sort", "total") ?? "self",
    rows: number("rows") || FEWEST_ROWS,
    assembly: oneOf("assembly", "off", "hot", "all") ?? (opening.assembly ? "hot" : "off"),
    generated: (oneOf("generated", "true", "false") ?? `${opening.generated}`) === "true",
    theme: oneOf("theme", "light", "dark") ?? null,
    scroll: number("scroll") ?? 0,
  };
}
