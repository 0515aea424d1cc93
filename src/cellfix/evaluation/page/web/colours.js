// Colours, and the classes into which a column's values fall. A class is {name, colour, rows}.
import { known, quantile } from "page/data.js";

export const COLOUR = {
  track: "#2563eb",
  truth: "#0f172a",
  gnss: "#f59e0b",
  panel: "#0d9488",
  coasting: "#a855f7",
  lost: "#dc2626",
  gap: "#64748b",
  none: "#a8b3c2",
  finding: "#ea580c",
};
const GOOD_TO_BAD = ["#1e4fa3", "#4f97c9", "#a5d3cf", "#fbd26a", "#f08a3c", "#86134a"];
const DISTINCT = ["#2563eb", "#e6550d", "#16a34a", "#c026d3", "#0891b2", "#ca8a04", "#7c3aed", "#be123c", "#65a30d", "#92400e", "#f472b6", "#134e4a"];
const POWER_EDGES_DBM = [-80, -90, -100, -110, -120];
const ROUND_METRES = [0.01, 0.1, 1, 10, 100, 1000].flatMap((decade) => [decade, 2 * decade, 5 * decade]);

/** A track's status as one of tracking, coasting, gap and lost. Other tools' words count by whether they give a position. */
export function stateOf(status, located) {
  if (["coasting", "gap", "lost"].includes(status)) return status;
  return located ? "tracking" : "lost";
}

export const stateColour = (state) => COLOUR[state] ?? COLOUR.track;
export const distinctColour = (index) => DISTINCT[index % DISTINCT.length];

/** A class for each value, in order of appearance. With more values than colours, the colours repeat. */
export function byValue(values, nameOf = String) {
  const classes = new Map();
  values.forEach((value, row) => {
    if (!known(value)) return;
    if (!classes.has(value)) classes.set(value, { name: nameOf(value), colour: distinctColour(classes.size), rows: [] });
    classes.get(value).rows.push(row);
  });
  return [...classes.values()];
}

export const coloursRepeat = (classes) => classes.length > DISTINCT.length;

/** Six classes between five edges, which run from good to bad. A value on an edge is in the higher class. */
function byRange(values, edges, unit) {
  const rising = edges[0] < edges[1];
  const number = (value) => String(value).replace("-", "−");
  const classes = GOOD_TO_BAD.map((colour, index) => {
    const [low, high] = rising ? [edges[index - 1], edges[index]] : [edges[index], edges[index - 1]];
    const range = !known(low) ? `under ${number(high)}` : known(high) ? `${number(low)} to ${number(high)}` : `from ${number(low)}`;
    return { name: `${range} ${unit}`, colour, rows: [] };
  });
  values.forEach((value, row) => {
    if (known(value)) classes[edges.filter((edge) => (value >= edge) === rising).length].rows.push(row);
  });
  return classes;
}

export function byCount(values, noun, nouns) {
  const names = ["20 or more", "10 to 19", "5 to 9", "3 or 4", "2", "1"].map((name) => `${name} ${name === "1" ? noun : nouns}`);
  return byRange(values, [20, 10, 5, 3, 2], "").map((each, index) => ({ ...each, name: names[index] }));
}

export const byPower = (values) => byRange(values, POWER_EDGES_DBM, "dBm");

/** Round edges about the median, so that a hall and a city both use the whole scale. */
export function byMetres(values) {
  const median = quantile(values, 0.5);
  const first = Math.min(ROUND_METRES.filter((edge) => edge <= median).length - 2, ROUND_METRES.length - 5);
  return byRange(values, ROUND_METRES.slice(Math.max(first, 0)).slice(0, 5), "m");
}
