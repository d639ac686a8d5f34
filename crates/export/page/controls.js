// The heading, the menus, the tabs and the search box.
import { byId, element, fill, nameSpan } from "page/dom.js";
import { nameOfFocus } from "page/focus.js";
import { amount, count, percent, printable } from "page/format.js";

/** @typedef {{ id: string, title: string }} Tab */

/**
 * @param {App} app
 * @param {Tab[]} tabs
 */
function mountTabs(app, tabs) {
  const choose = (/** @type {number} */ index) => {
    app.change({ view: tabs[index].id });
    byId(`tab-${tabs[index].id}`).focus({ preventScroll: true });
  };
  fill(byId("tabs"), tabs.map(({ id, title }, index) => element("button", { id: `tab-${id}`, role: "tab", title: `Key ${index + 1}`, click: () => choose(index) }, title)));
  byId("tabs").addEventListener("keydown", ({ key }) => {
    const step = { ArrowLeft: tabs.length - 1, ArrowRight: 1 }[key];
    if (step) choose((tabs.findIndex(({ id }) => id === app.state.view) + step) % tabs.length);
  });
  addEventListener("keydown", (event) => {
    const { key, ctrlKey, metaKey, altKey } = event;
    const isTyping = document.activeElement?.matches("input, select");
    // In the search box, the first Escape clears it.
    const isClearing = document.activeElement === byId("search") && app.state.search;
    if (key === "Escape" && !isClearing && app.state.view === "flame") app.change({ zoom: null });
    if (ctrlKey || metaKey || altKey || isTyping) return;
    if (tabs[Number(key) - 1]) {
      choose(Number(key) - 1);
      /** @type {HTMLElement | null} */ (byId("view").querySelector('.cursor, [tabindex="0"]'))?.focus({ preventScroll: true });
    }
    if (key !== "/") return;
    event.preventDefault();
    byId("search").focus();
  });
}

/**
 * Returns the function that brings them up to date.
 * @param {App} app
 * @param {Tab[]} tabs
 * @param {() => void} goToMatch
 */
export function mountControls(app, tabs, goToMatch) {
  const { data } = app;
  document.title = printable(`${data.title} · scoville`);
  fill(byId("title"), data.title);
  fill(byId("about"), data.about);
  fill(byId("costs"), data.costs);
  const cut = data.measures[0].findings.find(({ code }) => code === "incomplete-profile");
  byId("cut").hidden = !cut;
  fill(byId("cut"), cut?.message);
  mountTabs(app, tabs);

  const [measure, thread, search] = ["measure", "thread", "search"].map(byId);
  fill(measure, data.measures.map(({ name }) => element("option", {}, name)));
  fill(thread, element("option", { value: "" }, "all"), data.timeline.threads.map(({ name }, value) => element("option", { value }, name)));
  measure.addEventListener("change", () => app.change({ measure: data.measures.find(({ name }) => name === measure.value) }));
  thread.addEventListener("change", () => app.change({ thread: thread.value ? Number(thread.value) : null }));
  search.addEventListener("input", () => app.change({ search: search.value }));
  search.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    if (app.matches?.weights.total) goToMatch();
  });
  byId("goto").addEventListener("click", goToMatch);
  byId("theme").addEventListener("click", () => app.change({ theme: app.isDark ? "light" : "dark" }));
  byId("unfocus").addEventListener("click", () => app.change({ focus: null }));
  byId("neighbours").addEventListener("click", () => app.change({ view: "overview", search: "" }));
  // The bars under this one stick below it, and it wraps on a narrow window.
  const nav = byId("nav");
  const noteHeight = () => document.body.style.setProperty("--nav", `${nav.offsetHeight}px`);
  new ResizeObserver(noteHeight).observe(nav);

  return (/** @type {number} */ unfocused) => {
    const { state, weights, matches } = app;
    if (search.value !== state.search) search.value = state.search;
    [measure.value, thread.value] = [app.measure.name, `${state.thread ?? ""}`];
    const found = matches?.weights.total ? `Matches ${matches.among} hold ${percent(app, matches.weights.total)}` : "Nothing matches";
    byId("matches").textContent = matches ? found.replace("  ", " ") : "";
    byId("goto").hidden = !matches?.weights.total;
    byId("total").textContent = `${amount(app, weights.total)} ${app.measure.says}${weights.samples ? `, ${count(weights.samples, "sample")}` : ""}`;
    byId("focus").hidden = state.focus === null;
    byId("neighbours").hidden = state.view === "overview" && !matches;
    fill(byId("focused"), state.focus !== null && nameSpan(nameOfFocus(data, state.focus)));
    byId("focus-share").textContent = `${((100 * weights.total) / (unfocused || 1)).toFixed(1)}% of ${amount(app, unfocused)}`;
    for (const tab of byId("tabs").children) {
      tab.setAttribute("aria-selected", `${tab.id === `tab-${state.view}`}`);
      tab.setAttribute("tabindex", tab.id === `tab-${state.view}` ? "0" : "-1");
    }
    byId("tip").hidden = true;
    noteHeight();
  };
}
