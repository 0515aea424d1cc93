// Plotly charts in the page's style, and the scores that go with them.
import { COLOUR } from "page/colours.js";
import { add, byId, fillTable, nextPaint, showCard } from "page/dom.js";

const HEADLINE = ["Median error", "95th percentile", "Availability", "Inside 95% radius"];
const CURVE_COLOUR = { GNSS: COLOUR.gnss, "3D": COLOUR.panel };
export const AXIS = { gridcolor: "#eef2f6", zeroline: false, automargin: true, ticklabelstandoff: 4 };
const resized = new ResizeObserver((entries) => entries.forEach(({ target }) => target.data && target.offsetParent && Plotly.Plots.resize(target)));

/** Plotly reads a few HTML tags in labels, so users' text is escaped for it. */
export const plain = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");

export const curve = (name, colour, x, y, more) => ({ name, x, y, mode: "lines", ...more, line: { color: colour, width: 1.5, ...more?.line } });

/** Starting Plotly takes longer than all the rest, so it waits until the map is on the screen and a chart needs it. */
async function loadPlotly() {
  if (window.Plotly) return;
  await nextPaint();
  if (!window.Plotly) add(document.head, "script", { textContent: byId("plotly").textContent });
}

export async function chart(id, heading, traces, { xaxis, yaxis, ...more }) {
  showCard(id, heading);
  await loadPlotly();
  const layout = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: "#475569" },
    margin: { l: 44, r: 8, t: 8, b: 30 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    showlegend: true,
    // On a touch screen, a finger on a chart must still scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    xaxis: { ...AXIS, ...xaxis },
    yaxis: { ...AXIS, ...yaxis },
    ...more,
  };
  await Plotly.react(id, traces, layout, { displayModeBar: false, showTips: false });
  resized.observe(byId(id));
}

/** `scored` is {scores, cdf}, and `scope` says of what. `wider` is the CDF of all devices, to set beside it. */
export async function showScores(scored, scope, wider) {
  for (const id of ["headline", "scores-card", "cdf-card"]) byId(id).hidden = !scored.scores;
  if (!scored.scores) return;
  showCard("scores", `Scores of ${scope}`);
  fillTable(byId("scores"), scored.scores);
  const tiles = scored.scores.filter(([label]) => HEADLINE.includes(label));
  showHeadline(`Scores of ${scope}`, tiles.map(([label, value]) => [scored.cdf["3D"] && value.endsWith(" m") ? `${label}, 3D` : label, value]));

  const curves = Object.entries(scored.cdf).map(([name, { x, y }]) => curve(name, CURVE_COLOUR[name] ?? COLOUR.track, x, y));
  const reach = Math.max(0.1, ...curves.map(({ x }) => x[Math.floor(0.96 * x.length)] ?? 0));
  if (wider) curves.push(curve("cellfix, all devices", COLOUR.track, wider.x, wider.y, { line: { dash: "dot", width: 1 } }));
  const axes = { xaxis: { ticksuffix: " m", range: [0, 1.2 * reach] }, yaxis: { tickformat: ".0%", range: [0, 1.02] } };
  await chart("cdf", `Error distribution of ${scope}`, curves, axes);
}

/** Pairs of a label and a figure. */
export function showHeadline(scope, figures) {
  byId("headline").hidden = false;
  byId("headline-scope").textContent = scope;
  byId("tiles").replaceChildren();
  for (const [label, value] of figures) add(add(byId("tiles"), "div", { className: "tile", textContent: label }), "b", { textContent: value });
}
