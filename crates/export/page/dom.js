// Building elements, and spelling amounts. Text only ever becomes text nodes, never markup.

/** @typedef {Node | string | null | false} Child */

/**
 * Spells out control characters, and those that reorder text.
 * @param {string} text
 */
export function printable(text) {
  const spelled = (/** @type {string} */ c) => `\\u{${c.charCodeAt(0).toString(16)}}`;
  return text.replace(/(?![\t\n])[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, spelled);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | (() => void)>} attributes A function is an event's listener.
 * @param {(Child | Child[])[]} children
 */
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else made.setAttribute(name, String(value));
  }
  for (const child of children.flat()) {
    if (child) made.append(typeof child === "string" ? printable(child) : child);
  }
  return made;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLInputElement} */ (document.getElementById(id));
}

/**
 * @param {string[]} headings One that starts with `#` stands over numbers.
 * @param {HTMLElement[]} rows
 */
export function tableOf(headings, rows) {
  const heading = (/** @type {string} */ text) => element("th", { class: text[0] === "#" ? "number" : "" }, text.replace("#", ""));
  return element("table", {}, element("thead", {}, element("tr", {}, headings.map(heading))), element("tbody", {}, rows));
}

/**
 * @param {string} style
 * @param {Child[]} children
 */
export function cell(style, ...children) {
  return element("td", { class: style }, children);
}

/** @param {string} colour */
export function swatch(colour) {
  return element("i", { class: "swatch", style: `background:${colour}` });
}

/**
 * A long name without its template arguments, which would push the telling part out of sight.
 * @param {string} name
 */
export function brief(name) {
  if (name.length <= 40) return name;
  let [kept, depth] = ["", 0];
  for (const part of name.split(/(operator ?[<>=-]+|->|[<>])/)) {
    if (part === "<" && (depth > 0 || /[\w ]$/.test(kept))) depth++;
    else if (part === ">" && depth > 0) kept += --depth ? "" : "<…>";
    else if (!depth) kept += part;
  }
  return depth ? name : kept;
}

/** @param {number} count */
export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  return `${(count / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} nanoseconds */
export function duration(nanoseconds) {
  return nanoseconds < 1e9 ? `${(nanoseconds / 1e6).toFixed(1)} ms` : `${(nanoseconds / 1e9).toFixed(2)} s`;
}

/**
 * @param {App} app
 * @param {number} weight
 */
export function amount(app, weight) {
  const { unit } = app.state.measure;
  if (unit === "count") return Math.round(weight).toLocaleString("en");
  return unit === "bytes" ? bytes(weight) : duration(weight);
}

/**
 * @param {App} app
 * @param {number} weight
 */
export function percent(app, weight) {
  return `${((weight * 100) / (app.weights.total || 1)).toFixed(1)}%`;
}

/**
 * A percentage with its bar.
 * @param {App} app
 * @param {number} weight
 */
export function shareCell(app, weight) {
  return element("td", { class: "number share", style: `--share:${percent(app, weight)}` }, percent(app, weight));
}

/**
 * Shows a text beside the pointer while it is over an element.
 * @param {HTMLElement} target
 * @param {(event: PointerEvent) => string} describe
 */
export function withTip(target, describe) {
  const tip = byId("tip");
  target.addEventListener("pointerleave", () => (tip.hidden = true));
  target.addEventListener("pointermove", (event) => {
    tip.textContent = printable(describe(event));
    tip.hidden = !tip.textContent;
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${Math.min(event.clientY + 18, innerHeight - tip.offsetHeight)}px`;
  });
}
