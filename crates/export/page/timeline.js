// The timeline above the views. Choosing a thread or a stretch of time here filters them all.
import { edgeAt } from "page/address.js";
import { byId, element, fill, onWidth, swatch, withTip } from "page/dom.js";
import { bytes, duration, secondsAt } from "page/format.js";
import { KINDS, SPAN_HEIGHT, STATE_HEIGHT, paintAxis, paintCurve, paintLane, paintRange, sheetOf } from "page/lanes.js";
import { remembered } from "page/weights.js";

/** @typedef {{ row: HTMLElement, canvas: HTMLCanvasElement, paint: (sheet: import("page/lanes.js").Sheet) => void, thread?: number }} Track */

/**
 * The totals are never of time that the axis does not show: a zoom is a selection too, and gives way to a range outside it.
 * @param {State} state
 */
export function keepRangeInSight({ range, window }) {
  if (!window || !range) return { range: range ?? window, window };
  return { range, window: range[0] < window[0] || range[1] > window[1] ? null : window };
}

/**
 * @param {Timeline} timeline
 * @param {Lane} lane
 * @param {number} column
 * @param {number} y
 */
function describeMoment({ names, columnNs }, lane, column, y) {
  const blocks = y <= STATE_HEIGHT ? lane.waits : lane.rows[Math.floor((y - STATE_HEIGHT - 1) / SPAN_HEIGHT)] ?? [];
  const block = blocks.find(([start, end]) => start <= column && column <= end);
  const path = lane.critical[Math.floor(column)] ? "\non the critical path" : "";
  if (block) return `${names[block[2]]}${block[4] > 1 ? ` and ${block[4] - 1} more` : ""}\n${duration((block[1] - block[0]) * columnNs)}${path}`;
  const shares = lane.shares.slice(Math.floor(column) * 3, Math.floor(column) * 3 + 3);
  return shares.flatMap((share, kind) => (share ? [`${share}% ${KINDS[kind]}`] : [])).join(", ") + path;
}

/**
 * The threads of a pool differ only in their numbers, so a cut keeps those.
 * @param {string} name
 */
function threadLabel(name) {
  const [, head, tail] = /^(.*?)([\d _-]{0,12})$/s.exec(name) ?? [];
  return [element("span", { class: "head" }, head), element("span", { class: "tail" }, tail)];
}

/** @param {Timeline} timeline */
function legendOf({ lanes }) {
  const occurs = (/** @type {number} */ kind) =>
    lanes.some((lane) => (kind === 3 ? lane.rows.length : lane.shares.some((share, index) => share && index % 3 === kind)));
  const entry = (/** @type {string} */ name, colour = name) => element("span", {}, swatch(`var(--${colour})`), name);
  const path = lanes.some(({ critical }) => critical.length) && entry("critical path", "path");
  return [...KINDS.filter((_, kind) => occurs(kind)).map((name) => entry(name)), entry("unknown", "alive"), path];
}

/**
 * An edge that is typed past the other one takes that to the end of the run. The arrow keys step by a hundredth.
 * @param {App} app
 */
function mountEdges(app) {
  const { timeline: { columns }, bucketColumns } = app.data;
  ["from", "to"].map(byId).forEach((input, side) => {
    const set = (/** @type {number} */ column) => {
      const [from, to] = app.state.range ?? [0, columns];
      const edge = Math.max(side * bucketColumns, Math.min(column, columns - (1 - side) * bucketColumns));
      app.change({ range: side ? [from < edge ? from : 0, edge] : [edge, edge < to ? to : columns] });
    };
    input.addEventListener("change", () => {
      const seconds = parseFloat(input.value.replace(",", ".")) / (/ms\s*$/.test(input.value) ? 1000 : 1);
      set(Number.isNaN(seconds) ? side * columns : edgeAt(app.data, seconds));
    });
    input.addEventListener("keydown", (event) => {
      const [[first, end], direction] = [app.state.window ?? [0, columns], { ArrowUp: 1, ArrowDown: -1 }[event.key]];
      if (!direction) return;
      event.preventDefault();
      set((app.state.range ?? [0, columns])[side] + direction * Math.ceil((end - first) / 100 / bucketColumns) * bucketColumns);
    });
  });
}

/**
 * Returns the function that brings it up to date.
 * @param {App} app
 */
export function mountTimeline(app) {
  const { timeline, bucketColumns } = app.data;
  const whole = /** @type {Stretch} */ ([0, timeline.columns]);
  const [tracks, lanes] = [/** @type {Track[]} */ ([]), byId("lanes")];

  /** The samples are known by bucket, so a range is widened to whole ones. */
  const snapped = (/** @type {number[]} */ ...edges) => {
    const [first, end] = app.state.window ?? whole;
    const [from, to] = edges.map((edge) => Math.max(first, Math.min(end, edge)) / bucketColumns).sort((a, b) => a - b);
    return from < to ? /** @type {Stretch} */ ([Math.floor(from) * bucketColumns, Math.ceil(to) * bucketColumns]) : null;
  };
  const repaint = (range = app.state.range) => {
    const edge = lanes.getBoundingClientRect();
    const isInSight = (/** @type {DOMRect} */ box) => box.bottom >= edge.top && box.top <= edge.bottom;
    for (const { canvas, paint } of tracks.filter(({ row, thread }) => thread === undefined || isInSight(row.getBoundingClientRect()))) {
      const sheet = sheetOf(canvas, app.state.window ?? whole);
      paint(sheet);
      if (range) paintRange(sheet, range);
    }
    [byId("from").value, byId("to").value] = (range ?? whole).map((column) => secondsAt(app.data, column));
  };
  const track = (/** @type {HTMLElement} */ label, /** @type {number} */ height, /** @type {Track["paint"]} */ paint,
    /** @type {(column: number, y: number) => string} */ describe, /** @type {number | undefined} */ thread = undefined) => {
    const canvas = element("canvas", { style: `height:${height}px`, role: "img", "aria-label": `${label.textContent} over time` });
    const columnOf = (/** @type {PointerEvent} */ event) => {
      const [first, end] = app.state.window ?? whole;
      return first + (event.offsetX * (end - first)) / canvas.clientWidth;
    };
    let pressed = /** @type {{ x: number, column: number } | null} */ (null);
    const dragged = (/** @type {PointerEvent} */ event) =>
      pressed && Math.abs(event.clientX - pressed.x) > 3 ? snapped(pressed.column, columnOf(event)) : null;
    canvas.addEventListener("pointerdown", (event) => {
      pressed = { x: event.clientX, column: columnOf(event) };
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => pressed && repaint(dragged(event) ?? app.state.range));
    canvas.addEventListener("pointerup", (event) => app.change({ range: dragged(event) }));
    canvas.addEventListener("pointercancel", () => repaint());
    canvas.addEventListener("lostpointercapture", () => (pressed = null));
    withTip(canvas, (event) => `${duration(columnOf(event) * timeline.columnNs)}\n${describe(columnOf(event), event.offsetY)}`.trim());
    const row = element("div", { class: "lane" }, label, canvas);
    tracks.push({ row, canvas, paint, thread });
    (thread === undefined ? byId("memory") : lanes).append(row);
  };

  for (const lane of timeline.lanes) {
    const { name } = timeline.threads[lane.thread];
    const click = () => app.change({ thread: app.state.thread === lane.thread ? null : lane.thread });
    track(element("button", { title: name, "aria-label": name, click }, threadLabel(name)), STATE_HEIGHT + lane.rows.length * SPAN_HEIGHT,
      (sheet) => paintLane(sheet, lane, timeline.names), (column, y) => describeMoment(timeline, lane, column, y), lane.thread);
  }
  const undrawn = timeline.threads.length - timeline.lanes.length;
  if (undrawn) lanes.append(element("div", { class: "bar faint" }, `Less busy threads are counted but not drawn: ${undrawn}.`));
  for (const curve of timeline.curves) {
    const label = element("div", { class: "faint" }, curve.name, element("br"), `peak ${bytes(curve.peak)}`);
    track(label, 34, (sheet) => paintCurve(sheet, curve), (column) => bytes(curve.levels[Math.floor(column)] ?? 0));
  }
  track(element("div", { class: "faint" }, "drag to select"), 18, (sheet) => paintAxis(sheet, timeline.columnNs / 1e9), () => "");
  fill(byId("legend"), legendOf(timeline));
  mountEdges(app);
  byId("zoom").addEventListener("click", () => app.change({ window: app.state.range }));
  byId("reset").addEventListener("click", () => app.change({ range: null, window: null, thread: null }));
  lanes.addEventListener("scroll", () => repaint());
  onWidth(lanes, repaint);
  addEventListener("resize", () => repaint());
  byId("timeline").hidden = !timeline.lanes.length;

  const choose = remembered((/** @type {number | null} */ chosen) => {
    for (const { row, thread } of tracks.filter((one) => one.thread !== undefined)) {
      row.classList.toggle("dim", chosen !== null && chosen !== thread);
      row.firstElementChild?.setAttribute("aria-pressed", `${chosen === thread}`);
    }
    const row = tracks.find(({ thread }) => thread === chosen)?.row;
    if (row) lanes.scrollTop = Math.min(row.offsetTop, Math.max(lanes.scrollTop, row.offsetTop + row.offsetHeight - lanes.clientHeight));
  });
  const repaintOnce = remembered((/** @type {unknown[]} */ ..._) => repaint());
  return () => {
    const { range, window, thread } = app.state;
    choose(thread);
    repaintOnce(range, window, thread, app.isDark);
    byId("zoom").disabled = `${range}` === `${window}`;
    byId("reset").disabled = !range && thread === null;
  };
}
