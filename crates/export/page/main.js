// The page's state, and the controls that change it.
import { amount, byId, element, printable } from "./dom.js";
import { flameView } from "./flame.js";
import { load } from "./load.js";
import { weigh } from "./model.js";
import { overviewView } from "./overview.js";
import { sourcePane } from "./source.js";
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

/** @param {App} app */
function mountTabs(app) {
  const { files, places, findings } = app.data;
  const tabs = TABS.filter(({ id }) => id === app.state.tab || (id === "source" ? files : id === "overview" && findings.length ? findings : places).length);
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
  const [measure, thread, search] = ["measure", "thread", "search"].map(byId);
  measure.append(...data.measures.map(({ name }) => element("option", {}, name)));
  thread.append(element("option", { value: "" }, "all"));
  data.timeline.threads.forEach(({ name }, value) => thread.append(element("option", { value }, name)));
  measure.addEventListener("change", () => app.change({ measure: data.measures.find(({ name }) => name === measure.value) }));
  thread.addEventListener("change", () => app.change({ thread: thread.value ? Number(thread.value) : null }));
  search.addEventListener("input", () => app.change({ search: search.value }));
  byId("theme").addEventListener("click", () => {
    setTheme(document.documentElement.dataset.theme !== "dark");
    app.change({});
  });
}

/** @param {App} app */
function render(app) {
  const { state, weights } = app;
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
  const measure = data.measures.find(({ name }) => name === data.measure) ?? data.measures[0];
  /** @type {State} */
  const state = { tab: data.tab, measure, thread: null, range: null, search: "", spot: null };
  /** @type {App} */
  const app = {
    data,
    state,
    weights: weigh(data, rows, state),
    change(changes) {
      Object.assign(state, changes);
      if (["measure", "thread", "range"].some((filter) => filter in changes)) app.weights = weigh(data, rows, state);
      render(app);
      repaintTimeline();
    },
  };
  mountControls(app);
  mountTabs(app);
  const repaintTimeline = mountTimeline(app);
  app.change({});
  document.body.dataset.ready = "true";
}

start().catch((error) => {
  byId("title").textContent = `This report cannot be opened: ${error}. The file may be cut short, or the browser older than 2023.`;
  throw error;
});
