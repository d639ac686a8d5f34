// Paints the timeline's canvases: threads, memory and the time axis.
import { penOf, themed } from "page/dom.js";
import { printable } from "page/format.js";

export const STATE_HEIGHT = 22;
/** The critical path runs along the foot of a thread's states. */
const PATH_HEIGHT = 4;
export const SPAN_HEIGHT = 14;
export const KINDS = ["work", "ready", "wait", "span"];
const PALE_KINDS = ["#9ccbe8", "#e8c4d8", "#f6dca0", "#b9c2cc"];

/** @typedef {{ pen: CanvasRenderingContext2D, width: number, height: number, view: Stretch, x: (column: number) => number }} Sheet */

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Stretch} view
 * @returns {Sheet}
 */
export function sheetOf(canvas, view) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  const pen = penOf(canvas, 11);
  return { pen, width, height, view, x: (column) => ((column - view[0]) * width) / (view[1] - view[0]) };
}

/**
 * The columns under a pixel: at least one.
 * @param {Sheet} sheet
 * @param {number} pixel
 */
function columnsAt({ view, width }, pixel) {
  const [first, end] = [pixel, pixel + 1].map((edge) => Math.floor(view[0] + (edge * (view[1] - view[0])) / width));
  return [first, Math.max(end, first + 1)];
}

/**
 * @param {Sheet} sheet
 * @param {Lane} lane
 * @param {string[]} names
 */
export function paintLane(sheet, lane, names) {
  const [{ pen, x, width }, card, path] = [sheet, themed("card"), themed("path")];
  pen.fillStyle = themed("alive");
  pen.fillRect(x(lane.start), 0, Math.max(1, x(lane.end) - x(lane.start)), STATE_HEIGHT);
  const stacked = new Float32Array(width);
  for (let kind = 0; kind < 3; kind++) {
    pen.fillStyle = themed(KINDS[kind]);
    for (let pixel = 0; pixel < width; pixel++) {
      const [first, end] = columnsAt(sheet, pixel);
      let height = 0;
      for (let column = first; column < end; column++) height += ((lane.shares[column * 3 + kind] ?? 0) * STATE_HEIGHT) / 100 / (end - first);
      stacked[pixel] += height;
      if (height > 0) pen.fillRect(pixel, STATE_HEIGHT - stacked[pixel], 1, height);
    }
  }
  for (let pixel = 0; lane.critical.length && pixel < width; pixel++) {
    const shares = lane.critical.slice(...columnsAt(sheet, pixel));
    pen.globalAlpha = shares.reduce((sum, share) => sum + share, 0) / 100 / (shares.length || 1);
    pen.fillStyle = card;
    pen.fillRect(pixel, STATE_HEIGHT - PATH_HEIGHT - 1, 1, 1);
    pen.fillStyle = path;
    pen.fillRect(pixel, STATE_HEIGHT - PATH_HEIGHT, 1, PATH_HEIGHT);
  }
  [pen.fillStyle, pen.globalAlpha] = [themed("text"), 1];
  for (const column of lane.marks) pen.fillRect(x(column), STATE_HEIGHT - 3, 1, 3);

  const label = (/** @type {Block} */ [start, end, name, , count], /** @type {number} */ baseline) => {
    const left = Math.max(0, x(start));
    const [room, text] = [Math.floor((Math.min(width, x(end)) - left - 6) / 6.7), printable(names[name])];
    pen.fillStyle = "#15171a";
    if (count === 1 && room >= 6) pen.fillText(text.length > room ? `${text.slice(0, room - 1)}…` : text, left + 3, baseline, room * 6.7);
  };
  lane.waits.forEach((block) => label(block, 13));
  lane.rows.forEach((row, index) => {
    const top = STATE_HEIGHT + 1 + index * SPAN_HEIGHT;
    for (const block of row) {
      const [left, right] = [x(block[0]), x(block[1])];
      if (right < 0 || left > width) continue;
      pen.fillStyle = PALE_KINDS[block[3]];
      pen.fillRect(left, top, right - left - (right - left > 4 ? 1 : 0), SPAN_HEIGHT - 1);
      label(block, top + 10);
    }
  });
}

/**
 * @param {Sheet} sheet
 * @param {Curve} curve
 */
export function paintCurve(sheet, curve) {
  const { pen, width, height } = sheet;
  pen.fillStyle = themed("curve");
  for (let pixel = 0; pixel < width; pixel++) {
    const level = (Math.max(0, ...curve.levels.slice(...columnsAt(sheet, pixel))) * height) / (curve.peak || 1);
    pen.globalAlpha = 0.22;
    pen.fillRect(pixel, height - level, 1, level);
    pen.globalAlpha = 1;
    pen.fillRect(pixel, height - level, 1, 1.5);
  }
}

/**
 * @param {Sheet} sheet
 * @param {number} columnSeconds
 */
export function paintAxis({ pen, x, view, width }, columnSeconds) {
  const least = ((view[1] - view[0]) * columnSeconds * 90) / Math.max(width, 90);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  pen.fillStyle = themed("faint");
  for (let tick = Math.ceil((view[0] * columnSeconds) / step); tick * step < view[1] * columnSeconds; tick++) {
    const left = x((tick * step) / columnSeconds);
    pen.fillRect(left, 0, 1, 14);
    if (left < width - 55) pen.fillText(`${(tick * step).toFixed(Math.max(0, -Math.floor(Math.log10(step) + 1e-9)))} s`, left + 4, 12);
  }
}

/**
 * Fades what lies outside the chosen range.
 * @param {Sheet} sheet
 * @param {Stretch} range
 */
export function paintRange({ pen, x, width, height }, range) {
  const [left, right] = range.map(x);
  [pen.fillStyle, pen.globalAlpha] = [themed("card"), 0.7];
  pen.fillRect(0, 0, left, height);
  pen.fillRect(right, 0, width - right, height);
  [pen.fillStyle, pen.globalAlpha] = [themed("accent"), 1];
  for (const edge of [left, right - 1]) pen.fillRect(edge, 0, 1, height);
}
