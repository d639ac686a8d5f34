// Building elements. Text only ever becomes text nodes, never markup.
import { printable } from "page/format.js";

/** @typedef {Node | string | null | false | undefined} Child */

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
  fill(made, ...children);
  return made;
}

/**
 * @param {Element} parent
 * @param {(Child | Child[])[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children.flat()) {
    if (child) parent.append(typeof child === "string" ? printable(child) : child);
  }
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLInputElement} */ (document.getElementById(id));
}

/**
 * @param {string} style
 * @param {(string | HTMLElement)[]} headings A text that starts with `#` stands over numbers.
 * @param {HTMLElement[]} rows
 */
export function tableOf(style, headings, rows) {
  const heading = (/** @type {string | HTMLElement} */ text) =>
    typeof text === "string" ? element("th", { class: text[0] === "#" ? "number" : "" }, text.replace(/^#/, "")) : text;
  return element("table", { class: style }, element("thead", {}, element("tr", {}, headings.map(heading))), element("tbody", {}, rows));
}

/**
 * @param {string} style
 * @param {(Child | Child[])[]} children
 */
export function cell(style, ...children) {
  return element("td", { class: style }, ...children);
}

/** @param {string} colour */
export function swatch(colour) {
  return element("i", { class: "swatch", style: `background:${colour}` });
}

/**
 * Where room is short, its scope loses its beginning.
 * @param {Name} name
 */
export function nameSpan({ whole, scope, own }) {
  return element("span", { class: "name", title: whole }, scope && element("span", { class: "scope" }, element("bdi", {}, scope)), element("span", { class: "own" }, own));
}

/**
 * What stands between backticks is code.
 * @param {string} text
 */
export function withCode(text) {
  return text.split("`").map((part, index) => (index % 2 ? element("code", {}, part) : part));
}

/** @param {string} name */
export function themed(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * Clears a canvas, and returns a pen that draws at the screen's own resolution.
 * @param {HTMLCanvasElement} canvas
 * @param {number} fontSize
 */
export function penOf(canvas, fontSize) {
  [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `${fontSize}px ${themed("mono")}`;
  return pen;
}

/**
 * Calls back once an element has a width, and whenever that changes. In a notebook's frame, it has none at first.
 * @param {Element} target
 * @param {() => void} repaint
 */
export function onWidth(target, repaint) {
  let last = 0;
  new ResizeObserver(() => {
    if (last !== (last = target.clientWidth)) repaint();
  }).observe(target);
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
