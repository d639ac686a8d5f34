// The timeline above the views. Choosing a thread or a stretch of time here filters them all.
import { secondsAt } from "./address.js";
import { byId, bytes, duration, element, swatch, withTip } from "./dom.js";
import { KINDS, SPAN_HEIGHT, STATE_HEIGHT, paintAxis, paintCurve, paintLane, paintRange, sheetOf } from "./lanes.js";

/** @typedef {{ row: HTMLElement, canvas: HTMLCanvasElement, paint: (sheet: import("./lanes.js").Sheet) => void, thread?: number }} Track */

/**
 * @param {Timeline} timeline
 * @param {Lane} lane
 * @param {number} column
 * @param {number} y
 */
function describeMoment({ names, columnNs }, lane, column, y) {
  const blocks = y <= STATE_HEIGHT ? lane.waits : lane.rows[Math.floor((y - STATE_HEIGHT - 1) / SPAN_HEIGHT)] ?? [];
  const block = blocks.find(([start, end]) => start <= column && column <= end);
  if (block) return `${names[block[2]]}${block[4] > 1 ? ` and ${block[4] - 1} more` : ""}\n${duration((block[1] - block[0]) * columnNs)}`;
  const shares = lane.shares.slice(Math.floor(column) * 3, Math.floor(column) * 3 + 3);
  return shares.flatMap((share, kind) => (share ? [`${share}% ${KINDS[kind]}`] : [])).join(", ");
}

/**
 * Builds the timeline, and returns the function that repaints it.
 * @param {App} app
 */
export function mountTimeline(app) {
  const { timeline, bucketColumns } = app.data;
  const columnSeconds = timeline.columnNs / 1e9;
  const whole = /** @type {Stretch} */ ([0, timeline.columns]);
  let view = whole;
  const tracks = /** @type {Track[]} */ ([]);

  /** The samples are known by bucket, so a range is widened to whole ones. */
  const snapped = (/** @type {number[]} */ ...edges) => {
    const [from, to] = edges.map((edge) => Math.max(0, Math.min(timeline.columns, edge)) / bucketColumns).sort((a, b) => a - b);
    return from < to ? /** @type {Stretch} */ ([Math.floor(from) * bucketColumns, Math.ceil(to) * bucketColumns]) : null;
  };
  const repaint = (range = app.state.range) => {
    const { thread: chosen } = app.state;
    const edge = byId("lanes").getBoundingClientRect();
    const isInSight = (/** @type {DOMRect} */ box) => box.bottom >= edge.top && box.top <= edge.bottom;
    const inSight = tracks.filter(({ row, thread }) => thread === undefined || isInSight(row.getBoundingClientRect()));
    for (const { row, canvas, paint, thread } of inSight) {
      const sheet = sheetOf(canvas, view);
      paint(sheet);
      if (range) paintRange(sheet, range);
      if (thread === undefined) continue;
      row.classList.toggle("dim", chosen !== null && chosen !== thread);
      row.firstElementChild?.setAttribute("aria-pressed", `${chosen === thread}`);
    }
    [byId("from").value, byId("to").value] = (range ?? whole).map((column) => secondsAt(app.data, column));
    byId("zoom").disabled = !range;
    byId("reset").disabled = !range && chosen === null && view === whole;
  };
  const track = (/** @type {HTMLElement} */ label, /** @type {number} */ height, /** @type {Track["paint"]} */ paint,
    /** @type {(column: number, y: number) => string} */ describe, /** @type {number | undefined} */ thread = undefined) => {
    const canvas = element("canvas", { style: `height:${height}px`, role: "img", "aria-label": `${label.textContent} over time` });
    const columnOf = (/** @type {PointerEvent} */ event) => view[0] + (event.offsetX * (view[1] - view[0])) / canvas.clientWidth;
    let pressed = /** @type {{ x: number, column: number } | null} */ (null);
    const dragged = (/** @type {PointerEvent} */ event) =>
      pressed && Math.abs(event.clientX - pressed.x) > 3 ? snapped(pressed.column, columnOf(event)) : null;
    canvas.addEventListener("pointerdown", (event) => {
      pressed = { x: event.clientX, column: columnOf(event) };
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => pressed && repaint(dragged(event)));
    canvas.addEventListener("pointerup", (event) => app.change({ range: dragged(event) }));
    canvas.addEventListener("lostpointercapture", () => (pressed = null));
    withTip(canvas, (event) => `${duration(columnOf(event) * timeline.columnNs)}\n${describe(columnOf(event), event.offsetY)}`.trim());
    const row = element("div", { class: "lane" }, label, canvas);
    tracks.push({ row, canvas, paint, thread });
    byId(thread === undefined ? "memory" : "lanes").append(row);
  };

  for (const lane of timeline.lanes) {
    const { name } = timeline.threads[lane.thread];
    const click = () => app.change({ thread: app.state.thread === lane.thread ? null : lane.thread });
    track(element("button", { title: name, click }, name), STATE_HEIGHT + lane.rows.length * SPAN_HEIGHT,
      (sheet) => paintLane(sheet, lane, timeline.names), (column, y) => describeMoment(timeline, lane, column, y), lane.thread);
  }
  const undrawn = timeline.threads.length - timeline.lanes.length;
  if (undrawn) byId("lanes").append(element("div", { class: "bar faint" }, `${undrawn} less busy threads are counted but not drawn.`));
  for (const curve of timeline.curves) {
    const label = element("span", { class: "faint" }, `${curve.name} memory`, element("br"), `peak ${bytes(curve.peak)}`);
    track(label, 32, (sheet) => paintCurve(sheet, curve), (column) => bytes(curve.levels[Math.floor(column)] ?? 0));
  }
  track(element("span", { class: "faint" }, "drag to select"), 18, (sheet) => paintAxis(sheet, columnSeconds), () => "");

  const occurs = (/** @type {number} */ kind) =>
    timeline.lanes.some((lane) => (kind === 3 ? lane.rows.length : lane.shares.some((share, index) => share && index % 3 === kind)));
  byId("legend").append(...KINDS.filter((_, kind) => occurs(kind)).map((name) => element("span", {}, swatch(`var(--${name})`), name)),
    element("span", {}, swatch("var(--alive)"), "unknown"));
  // An edge that is typed past the other one takes that to the end of the run.
  const typed = (/** @type {string} */ id, /** @type {number} */ blank) => (byId(id).value ? Number(byId(id).value) / columnSeconds : blank);
  byId("from").addEventListener("change", () => {
    const [from, to] = [Math.min(typed("from", 0), whole[1] - 1), (app.state.range ?? whole)[1]];
    app.change({ range: snapped(from, from < to ? to : whole[1]) });
  });
  byId("to").addEventListener("change", () => {
    const [from, to] = [(app.state.range ?? whole)[0], typed("to", whole[1])];
    app.change({ range: snapped(from < to ? from : 0, to) });
  });
  byId("zoom").addEventListener("click", () => ((view = app.state.range ?? view), repaint()));
  byId("reset").addEventListener("click", () => ((view = whole), app.change({ range: null, thread: null })));
  byId("lanes").addEventListener("scroll", () => repaint());
  addEventListener("resize", () => repaint());
  byId("timeline").hidden = !timeline.lanes.length;
  return repaint;
}
