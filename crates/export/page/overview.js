// The first view: the answer, and then what holds for the whole run.
import { element, fill } from "page/dom.js";
import { nothingSelected } from "page/links.js";
import { findingList, rankTable, reasonList, threadTable } from "page/run.js";
import { leadingSpot } from "page/spots.js";
import { callersAndCallees, hotLines, matchingFunctions, phaseTable, processTable } from "page/tables.js";
import { remembered } from "page/weights.js";

/**
 * @param {App} app
 * @returns {View}
 */
export function mountOverview(app) {
  const { data } = app;
  const selected = element("div");
  const ofFocus = remembered((/** @type {unknown[]} */ ..._) => callersAndCallees(app));
  const draw = remembered((/** @type {unknown[]} */ ..._) => {
    const { matches, state, measure, weights } = app;
    const causes = new Set(measure.causes);
    const narrowed = matches ? ", in matching stacks" : "";
    const mine = hotLines(app, `Your own lines, with what they call${narrowed}`, true, causes);
    const lines = hotLines(app, (data.files.length ? "Hottest lines anywhere" : "Where it goes") + narrowed, false, causes);
    const [reasons, processes] = [!matches && state.focus === null && reasonList(app, [...causes]), processTable(app)];
    const answer = mine ? [mine, matchingFunctions(app), reasons, findingList(measure), lines] : [reasons, matchingFunctions(app), processes, lines, findingList(measure)];
    fill(selected, !matches && ofFocus(weights, state.rows), !lines && data.places.length > 0 && nothingSelected(), answer, phaseTable(app), mine && processes);
  });
  return {
    node: element("div", {}, selected, rankTable(data), threadTable(app)),
    update: () => draw(app.weights, app.matches, app.state.rows),
    goToMatch() {
      const spot = leadingSpot(app);
      app.change(spot ? { view: "source", spot } : {});
    },
  };
}
