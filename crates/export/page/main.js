// The page's state, and the controls that change it.
import { addressOf, stateAt } from "./address.js";
import { amount, byId, element, percent, printable } from "./dom.js";
import { flameView, zoomToNode } from "./flame.js";
import { load } from "./load.js";
import { weigh } from "./model.js";
import { overviewView } from "./overview.js";
import { findMatches } from "./search.js";
import { hottestSpot, sourcePane } from "./source.js";
import { mountTimeline } from "./timeline.js";
import { treeView } from "./tree.js";

/** @type {{ id: string, title: string, view: (app: App) => HTMLElement }[]} */
const TABS = [
  { id: "overview", title: "Overview", view: overviewView },
  { id: "flame", title: "Flame graph", view: flameView },
  { id: "down", title: "Top-down", view: (app) => treeView(app, false) },
  { id: "up", title: "Bottom-up", view: (app) => treeView(app, true) },
  { id: "source", title: "Source", view: (app) => sourcePane(app, app.state.spot) },
];

/** @param {boolean} isDark */
function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
}

/** @param {Data} data */
function tabsOf({ tab, files, places, findings }) {
  return TABS.filter(({ id }) => id === tab || (id === "source" ? files : id === "overview" && findings.length ? findings : places).length);
}

/** @param {App} app */
function goToMatch(app) {
  const { data, state, matches } = app;
  if (!matches || matches.heaviest < 0) return;
  if (state.tab === "flame") zoomToNode(data, matches.heaviest);
  app.change(state.tab === "source" ? { spot: hottestSpot(app, (_, index) => matches.places[index]) ?? state.spot } : {});
  /** @type {HTMLElement | null} */ (byId("view").querySelector(".flame .chosen, tr[tabindex]:has(mark), #matching button"))?.focus();
}

/** @param {App} app */
function mountTabs(app) {
  const tabs = tabsOf(app.data);
  const choose = (/** @type {number} */ index) => {
    app.change({ tab: tabs[index].id });
    byId(`tab-${tabs[index].id}`).focus();
  };
  byId("tabs").append(...tabs.map(({ id, title }, index) =>
    element("button", { id: `tab-${id}`, role: "tab", title: `Key ${index + 1}`, click: () => choose(index) }, title)));
  byId("tabs").addEventListener("keydown", ({ key }) => {
    const step = { ArrowLeft: tabs.length - 1, ArrowRight: 1 }[key];
    if (step) choose((tabs.findIndex(({ id }) => id === app.state.tab) + step) % tabs.length);
  });
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || document.activeElement?.matches("input, select")) return;
    if (tabs[Number(event.key) - 1]) choose(Number(event.key) - 1);
    if (event.key !== "/") return;
    event.preventDefault();
    byId("search").focus();
  });
}

/** @param {App} app */
function mountControls(app) {
  const { data } = app;
  document.title = printable(`${data.title} · scoville`);
  byId("title").textContent = printable(data.title);
  byId("about").textContent = printable(data.about);
  byId("costs").textContent = data.costs;
  const cut = data.findings.find(({ code }) => code === "incomplete-profile");
  [byId("cut").hidden, byId("cut").textContent] = [!cut, printable(cut?.message ?? "")];
  const [measure, thread, search] = ["measure", "thread", "search"].map(byId);
  measure.append(...data.measures.map(({ name }) => element("option", {}, name)));
  thread.append(element("option", { value: "" }, "all"));
  data.timeline.threads.forEach(({ name }, value) => thread.append(element("option", { value }, name)));
  measure.addEventListener("change", () => app.change({ measure: data.measures.find(({ name }) => name === measure.value) }));
  thread.addEventListener("change", () => app.change({ thread: thread.value ? Number(thread.value) : null }));
  search.addEventListener("input", () => app.change({ search: search.value }));
  search.addEventListener("keydown", (event) => event.key === "Enter" && (event.preventDefault(), goToMatch(app)));
  byId("goto").addEventListener("click", () => goToMatch(app));
  byId("theme").addEventListener("click", () => {
    setTheme(document.documentElement.dataset.theme !== "dark");
    app.change({});
  });
}

/** @param {App} app */
function render(app) {
  const { state, weights, matches } = app;
  if (byId("search").value !== state.search) byId("search").value = state.search;
  byId("matches").textContent = matches ? `Matches hold ${percent(app, matches.total)}` : "";
  byId("goto").hidden = !matches || matches.heaviest < 0;
  byId("measure").value = state.measure.name;
  byId("thread").value = `${state.thread ?? ""}`;
  const samples = weights.samples ? `, ${weights.samples.toLocaleString("en")} samples` : "";
  byId("total").textContent = `${amount(app, weights.total)} ${state.measure.says}${samples}`;
  for (const tab of byId("tabs").children) {
    tab.setAttribute("aria-selected", `${tab.id === `tab-${state.tab}`}`);
    tab.setAttribute("tabindex", tab.id === `tab-${state.tab}` ? "0" : "-1");
  }
  byId("tip").hidden = true;
  byId("view").replaceChildren((TABS.find(({ id }) => id === state.tab) ?? TABS[0]).view(app));
}

async function start() {
  setTheme(matchMedia("(prefers-color-scheme: dark)").matches);
  const [data, rows] = await load();
  const addressed = () => stateAt(data, tabsOf(data).map(({ id }) => id), location.hash);
  const state = addressed();
  const apply = (/** @type {Partial<State>} */ changes) => {
    Object.assign(state, changes);
    if (["measure", "thread", "range"].some((filter) => filter in changes)) app.weights = weigh(data, rows, state);
    app.matches = findMatches(app);
    render(app);
    repaintTimeline();
  };
  /** @type {App} */
  const app = {
    data,
    state,
    weights: weigh(data, rows, state),
    matches: null,
    change(changes) {
      // One search is one step back, however many keys it took.
      const isTyping = Boolean(state.search && changes.search);
      const before = addressOf(data, state);
      apply(changes);
      const after = addressOf(data, state);
      // Inside a notebook, the page has no address of its own.
      if (after !== before && location.protocol !== "about:") history[isTyping ? "replaceState" : "pushState"](null, "", after);
    },
  };
  mountControls(app);
  mountTabs(app);
  const repaintTimeline = mountTimeline(app);
  addEventListener("popstate", () => apply(addressed()));
  apply({});
  document.body.dataset.ready = "true";
}

start().catch((error) => {
  byId("title").textContent = `This report cannot be opened. The file was cut short, or the browser is older than 2023. (${error})`;
  throw error;
});
