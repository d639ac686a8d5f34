// Holds the state, works out what follows from it, and tells the views.
import { addressOf, stateAt } from "page/address.js";
import { mountControls } from "page/controls.js";
import { byId } from "page/dom.js";
import { mountFlame } from "page/flame.js";
import { placesOf } from "page/focus.js";
import { load } from "page/load.js";
import { mountOverview } from "page/overview.js";
import { findMatches } from "page/search.js";
import { mountSource } from "page/source.js";
import { keepRangeInSight, mountTimeline } from "page/timeline.js";
import { mountTree } from "page/tree.js";
import { passingThrough, remembered, select, weigh } from "page/weights.js";

/** @type {{ id: string, title: string, mount: (app: App) => View }[]} */
const TABS = [
  { id: "overview", title: "Overview", mount: mountOverview },
  { id: "flame", title: "Flame graph", mount: mountFlame },
  { id: "down", title: "Top-down", mount: (app) => mountTree(app, false) },
  { id: "up", title: "Bottom-up", mount: (app) => mountTree(app, true) },
  { id: "source", title: "Source", mount: mountSource },
];
/** A change of only these is no step for Back. */
const SLIGHT = ["opened", "rows", "theme", "scroll"];
const SYSTEM_IS_DARK = matchMedia("(prefers-color-scheme: dark)");

/** @param {Data} data */
function tabsOf({ opening, files, places, measures }) {
  const has = (/** @type {string} */ id) => (id === "source" ? files : id === "overview" && !places.length ? measures[0].findings : places).length;
  return TABS.filter(({ id }) => id === opening.view || has(id));
}

/**
 * @param {Mask | null} a
 * @param {Mask | null} b
 */
function both(a, b) {
  return a && b ? a.map((value, index) => value & b[index]) : a ?? b;
}

/**
 * Returns the function that works out what a state selects, and the total without its focus.
 * @param {App} app
 */
function deriver(app) {
  const { data } = app;
  const sharesOf = remembered((/** @type {Measure} */ measure, /** @type {Stretch | null} */ range) => select(app, measure, range));
  const threadsOf = remembered((/** @type {number | null} */ chosen) =>
    chosen === null ? null : Uint8Array.from(data.timeline.threads, (_, thread) => Number(thread === chosen)));
  const placesIn = remembered((/** @type {Focus | null} */ focus) => (focus === null ? null : placesOf(data, focus)));
  const stacksOf = remembered((/** @type {Mask | null} */ places) => places && passingThrough(app, places));
  const [unfocusedOf, focusedOf] = [remembered(weigh), remembered(weigh)];
  const matchesOf = remembered((/** @type {Parameters<typeof weigh>} */ ...[, shares, stacks, threads]) =>
    remembered((/** @type {string} */ _) => findMatches(app, (ofStacks, ofThreads) => weigh(app, shares, both(stacks, ofStacks), both(threads, ofThreads)))));
  return () => {
    const { state } = app;
    const opening = state.thread === null ? data.opening.measure : data.opening.measureOfAThread;
    app.measure = state.measure ?? data.measures.find(({ name }) => name === opening) ?? data.measures[0];
    app.focused = placesIn(state.focus);
    app.isDark = state.theme ? state.theme === "dark" : SYSTEM_IS_DARK.matches;
    const [shares, stacks, threads] = [sharesOf(app.measure, state.range), stacksOf(app.focused), threadsOf(state.thread)];
    const unfocused = unfocusedOf(app, shares, null, threads);
    app.weights = stacks ? focusedOf(app, shares, stacks, threads) : unfocused;
    app.matches = matchesOf(app, shares, stacks, threads)(state.search);
    return unfocused.total;
  };
}

/** @param {Unpacked} report */
function start(report) {
  const [{ data }, app] = [report, /** @type {App} */ (report)];
  const [tabs, derive, views] = [tabsOf(data), deriver(app), /** @type {Map<string, View>} */ (new Map())];
  const updateControls = mountControls(app, tabs, () => views.get(app.state.view)?.goToMatch());
  const updateTimeline = mountTimeline(app);

  const show = (/** @type {State} */ state) => {
    const tab = tabs.find(({ id }) => id === state.view) ?? tabs.find(({ id }) => id === data.opening.view) ?? tabs[0];
    app.state = { ...state, ...keepRangeInSight(state), view: tab.id };
    const unfocused = derive();
    document.documentElement.dataset.theme = app.isDark ? "dark" : "light";
    updateControls(unfocused);
    updateTimeline();
    const view = views.get(tab.id) ?? tab.mount(app);
    const isEntering = !view.node.isConnected;
    views.set(tab.id, view);
    if (isEntering) byId("view").replaceChildren(view.node);
    if (isEntering) scrollTo(0, Math.min(scrollY, byId("view").offsetTop - byId("nav").offsetHeight));
    view.update();
    if (isEntering) view.enter?.();
  };
  const note = (/** @type {boolean} */ isAStep) => {
    app.state.scroll = Math.round(scrollY);
    const address = addressOf(data, app.state);
    // Inside a notebook, the page has no address of its own.
    if (address === (location.hash || "#") || location.protocol === "about:") return;
    history[isAStep ? "pushState" : "replaceState"](null, "", address);
  };
  app.change = (changes) => {
    // One search is one step back, however many keys it took.
    const isTyping = Boolean(app.state.search && changes.search);
    show({ ...app.state, ...changes });
    note(!isTyping && Object.keys(changes).some((name) => !SLIGHT.includes(name)));
  };
  const open = () => {
    const state = stateAt(data, location.hash);
    show(state);
    if (state.scroll || state.view !== "source") scrollTo(0, state.scroll);
  };

  history.scrollRestoration = "manual";
  let pause = 0;
  addEventListener("scroll", () => {
    clearTimeout(pause);
    pause = setTimeout(() => note(false), 150);
  });
  addEventListener("popstate", open);
  SYSTEM_IS_DARK.addEventListener("change", () => app.change({}));
  open();
  document.body.dataset.ready = "true";
}

document.documentElement.dataset.theme = SYSTEM_IS_DARK.matches ? "dark" : "light";
load().then(start).catch((error) => {
  byId("title").textContent = `This report cannot be opened. The file was cut short, or the browser is older than 2023. (${error})`;
  throw error;
});
