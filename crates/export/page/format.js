// Amounts and places as text.

/** @param {number} count */
export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(Math.abs(count), 1)) / 10));
  return `${(count / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} nanoseconds */
export function duration(nanoseconds) {
  return nanoseconds < 1e9 ? `${(nanoseconds / 1e6).toFixed(1)} ms` : `${(nanoseconds / 1e9).toFixed(2)} s`;
}

/**
 * Such as `1 sample` and `2 samples`.
 * @param {number} number
 * @param {string} what
 */
export function count(number, what) {
  return `${number.toLocaleString("en")} ${what}${number === 1 ? "" : "s"}`;
}

/**
 * @param {App} app
 * @param {number} weight
 */
export function amount({ measure }, weight) {
  if (measure.unit === "count") return Math.round(weight).toLocaleString("en");
  return measure.unit === "bytes" ? bytes(weight) : duration(weight);
}

/**
 * @param {App} app
 * @param {number} weight
 */
export function percent(app, weight) {
  return `${((weight * 100) / (app.weights.total || 1)).toFixed(1)}%`;
}

/**
 * A time in the timeline's columns, as seconds, with digits enough to tell two columns apart.
 * @param {Data} data
 * @param {number} column
 */
export function secondsAt({ timeline }, column) {
  const digits = Math.max(0, Math.ceil(Math.log10(2e9 / timeline.columnNs)));
  return `${Number(((column * timeline.columnNs) / 1e9).toFixed(digits))}`;
}

/**
 * `file:line`, or the binary where there is no line.
 * @param {Data} data
 * @param {{ function?: number, file: number | null, line: number | null }} place
 */
export function whereIs(data, place) {
  if (place.file === null) return data.functions[place.function ?? -1]?.module ?? "";
  return `${data.files[place.file].path.split(/[/\\]/).pop()}${place.line === null ? "" : `:${place.line}`}`;
}

/** @param {Wait} wait */
export function waitNote({ kind, target }) {
  return `[${kind}${target ? `: ${target}` : ""}]`;
}

/**
 * Spells out control characters, and those that reorder text.
 * @param {string} text
 */
export function printable(text) {
  const spelled = (/** @type {string} */ c) => `\\u{${c.charCodeAt(0).toString(16)}}`;
  return text.replace(/(?![\t\n])[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, spelled);
}
