// The cells and buttons that several views share.
import { cell, element, withCode } from "page/dom.js";
import { percent, whereIs } from "page/format.js";
import { spotOf } from "page/spots.js";

export function nothingSelected() {
  return element("p", { class: "empty" }, "Nothing matches this selection.");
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
 * A percentage on a colour that grows with it.
 * @param {App} app
 * @param {number} weight
 * @param {number} glow How strong the colour is for all of the weight.
 */
export function heatCell(app, weight, glow) {
  const strength = weight > 0 ? glow * Math.sqrt(weight / app.weights.total) : 0;
  return element("td", { class: "number", style: `background:rgb(var(--heat)/${strength})` }, weight > 0 && percent(app, weight));
}

/**
 * A place's `file:line`, as a link where its source is held.
 * @param {App} app
 * @param {number} place
 */
export function whereCell(app, place) {
  const [spot, text] = [spotOf(app, place), whereIs(app.data, app.data.places[place])];
  const click = () => app.change({ view: "source", spot });
  return cell("code where", spot ? element("button", { class: "link", title: app.data.files[spot.file].path, click }, text) : element("span", { class: "faint" }, text));
}

/**
 * @param {App} app
 * @param {Focus} focus
 */
export function focusCell(app, focus) {
  const what = typeof focus === "string" ? focus : whereIs(app.data, focus);
  const click = () => app.change({ focus });
  return cell("action", element("button", { class: "link", title: `Keep only what runs in ${what}`, "aria-label": `Focus on ${what}`, click }, "focus"));
}

/**
 * Causes are worked out for the whole run, whatever is selected.
 * @param {Cause} cause
 */
export function causeText({ code, share, evidence, fix }) {
  return [
    element("div", {}, element("strong", {}, code), ` (${(100 * share).toFixed(0)}% of the run): `, withCode(`${evidence}.`)),
    element("div", {}, element("strong", {}, "Fix: "), withCode(`${fix}.`)),
  ];
}
