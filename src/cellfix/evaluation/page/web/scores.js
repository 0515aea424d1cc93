// The scores: as a headline, a table, and the distribution of the errors.
import { linear, withUnit } from "page/axes.js";
import { Chart } from "page/chart.js";
import { COLOUR } from "page/colours.js";
import { rowAt } from "page/data.js";
import { add, byId, fillTable, showCard } from "page/dom.js";
import { metres, percent } from "page/format.js";
import { curve } from "page/series.js";

const HEADLINE = ["Median error", "95th percentile", "Availability", "Inside 95% radius"];
const CURVE_COLOUR = { GNSS: COLOUR.gnss, "3D": COLOUR.panel };

export const shareAxis = (most = 1) => linear(0, 1.02 * most, (share) => withUnit("%")(100 * share));

/** `scored` is {scores, cdf}, and `scope` says of what. `wider` is the CDF of all devices, to set beside it. */
export function showScores(scored, scope, wider) {
  for (const id of ["headline", "scores-card", "cdf-card"]) byId(id).hidden = !scored.scores;
  if (!scored.scores) return;
  showCard("scores", `Scores of ${scope}`);
  fillTable(byId("scores"), scored.scores);
  const tiles = scored.scores.filter(([label]) => HEADLINE.includes(label));
  showHeadline(`Scores of ${scope}`, tiles.map(([label, value]) => [scored.cdf["3D"] && value.endsWith(" m") ? `${label}, 3D` : label, value]));
  chartErrors(Object.entries(scored.cdf), scope, wider);
}

function chartErrors(curves, scope, wider) {
  const series = curves.map(([name, { x, y }]) => curve(name, CURVE_COLOUR[name] ?? COLOUR.track, x, y, { width: 2 }));
  if (wider) series.push(curve("cellfix, all devices", COLOUR.gap, wider.x, wider.y, { dash: [2, 4] }));
  const reach = Math.max(0.1, ...curves.map(([, { x }]) => x[Math.floor(0.96 * x.length)] ?? 0));
  const describe = ([left], chart) => {
    const error = chart.x.value(left);
    return [`Within ${metres(error)}`, ...curves.map(([name, { x, y }]) => `${name}: ${percent(y[rowAt(x, error)] ?? 0)}`)].join("\n");
  };
  const x = linear(0, 1.2 * reach, withUnit(" m"), { gap: 130, title: "Error" });
  Chart.at("cdf").show(`Error distribution of ${scope}`, { x, panes: [{ y: shareAxis(), series }], describe });
}

/** Pairs of a label and a figure. */
export function showHeadline(scope, figures) {
  byId("headline").hidden = false;
  byId("headline-scope").textContent = scope;
  byId("tiles").replaceChildren();
  for (const [label, value] of figures) add(add(byId("tiles"), "div", { className: "tile", textContent: label }), "b", { textContent: value });
}
