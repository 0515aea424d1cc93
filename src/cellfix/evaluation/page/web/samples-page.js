// The report of CSI fixes, which are separate samples and not a path.
import { linear, logarithmic, withUnit } from "page/axes.js";
import { Chart } from "page/chart.js";
import { byMetres, COLOUR } from "page/colours.js";
import { data, highest, known, quantile, unpack } from "page/data.js";
import { byId, fillEvents, fillMenu } from "page/dom.js";
import { count, facts, metres, percent, stamp } from "page/format.js";
import { classDots, crosses, nearest, siteCorners, surroundings } from "page/layers.js";
import { Plan } from "page/map.js";
import { placeAll, SITE } from "page/projection.js";
import { shareAxis, showScores } from "page/scores.js";
import { boxes, curve, scatter } from "page/series.js";

const CAUSE_COLOURS = ["#0f172a", "#c026d3", "#16a34a", "#7c3aed", "#92400e", "#0891b2", "#be123c", "#65a30d", "#64748b"];
const HISTOGRAM_BINS = 40;

export async function showSamples() {
  const samples = await unpack(data.samples);
  const points = placeAll(SITE, samples.x, samples.y);
  const causes = data.causes.map((each, index) => ({
    ...each,
    colour: CAUSE_COLOURS[index],
    points: points.filter((point, row) => point && samples.cause[row] === each.cause),
  }));
  const columns = Object.entries({ "Horizontal error": samples.error, "95% radius": samples.radius }).filter(([, values]) => values);
  const plan = new Plan();
  const { below, above } = surroundings(SITE);
  const describe = (point, reach) => [nearest(points, point, reach)].filter(known).map((row) => caption(samples, row));
  const showLayers = () => {
    const values = columns[byId("colour").selectedIndex]?.[1];
    const plainFixes = [...points.keys()].filter((row) => !samples.cause?.[row] && !known(values?.[row]));
    const classes = [{ name: "Fixes with no figure", colour: COLOUR.none, rows: plainFixes }, ...(values ? byMetres(values) : [])];
    const rejections = causes.filter((each) => each.points.length).map((each) => crosses(each.cause, each.colour, each.points));
    plan.setLayers([...below, ...classDots(classes, "", points, 6), ...rejections, ...above, { describe }]);
  };
  byId("subtitle").textContent = facts(count(data.rows, "CSI sample"), `drawn at ${data.scores ? "their true positions" : "their fixes"}, in the site's metres`);
  fillMenu(byId("colour"), columns.map(([name]) => name));
  byId("colour-choice").hidden = !columns.length;
  byId("colour").onchange = showLayers;
  plan.setHome(SITE, [...points, ...siteCorners()]);
  showLayers();
  listEvents(plan, samples, points, causes, columns);
  showScores(data, "all samples");
  if (causes.length) chartCauses(causes);
  if (samples.radius) (samples.error ? chartErrorsByRadius : chartRadii)(causes.length ? "radii" : "timeline", samples);
}

function caption({ sample, t, x, y, cause, error, radius }, row) {
  const outcome = cause?.[row] ?? facts(known(error?.[row]) && `error ${metres(error[row])}`, known(radius?.[row]) && `95% radius ${metres(radius[row])}`);
  return `${facts(`Sample ${sample[row]}`, known(t?.[row]) && `${stamp(t[row])} UTC`, SITE.text(x[row], y[row]))}\n${outcome}`;
}

function listEvents(plan, samples, points, causes, columns) {
  const rejections = causes.map(({ cause, colour, first, ...each }) => ({
    text: `${cause}: ${count(each.count, "sample")} (${percent(each.count / data.rows)}), from sample ${first}`,
    colour,
    go: () => plan.visit(each.points),
  }));
  const where = samples.t ? "Each is drawn at its device's last fix." : "With no times and no truth, they have no place on the map.";
  const worst = columns.map(([name, values]) => {
    const row = highest(values);
    return { text: `${name} ${metres(values[row])}, in sample ${samples.sample[row]}`, colour: COLOUR.track, go: () => plan.visit([points[row]]) };
  });
  fillEvents([
    { heading: "Samples with no fix", items: rejections, note: causes.length && !data.scores && where },
    { heading: "Worst samples", items: worst },
  ]);
}

function chartCauses(causes) {
  const edges = data.stretchEdges;
  const stacked = edges.map(() => 0);
  const series = causes.map(({ cause, colour, shares }) =>
    boxes(cause, colour, shares.flatMap((share, at) => (share ? [[edges[at], edges[at + 1], stacked[at], (stacked[at] += share)]] : []))),
  );
  const x = linear(edges[0], edges.at(-1), withUnit(""), { gap: 160, leastStep: 1, title: "Sample" });
  Chart.at("timeline").show("Share of samples with no fix, through the file", { x, panes: [{ y: shareAxis(Math.max(...stacked)), series }] });
}

function chartRadii(id, { radius }) {
  const width = (1.01 * quantile(radius, 0.99) + 0.01) / HISTOGRAM_BINS;
  const stated = radius.filter(known);
  const shares = Array(HISTOGRAM_BINS).fill(0);
  for (const each of stated) shares[Math.max(0, Math.min(Math.floor(each / width), HISTOGRAM_BINS - 1))] += 1 / stated.length;
  const bars = boxes(null, COLOUR.track, shares.map((share, bin) => [bin * width, (bin + 1) * width, 0, share]));
  const x = linear(0, HISTOGRAM_BINS * width, withUnit(" m"), { gap: 130, title: "95% radius; the last bar has all the wider ones" });
  Chart.at(id).show("Stated radii", { x, panes: [{ y: shareAxis(Math.max(...shares)), series: [bars] }] });
}

function chartErrorsByRadius(id, { radius, error }) {
  const most = 2 * Math.max(quantile(radius, 1), quantile(error, 1), 0.5);
  const least = Math.min(Math.max(quantile(error, 0.02), 0.001), most / 100);
  const series = [scatter("Samples", COLOUR.track, radius, error), curve("Error = radius", COLOUR.truth, [least, most], [least, most])];
  const [x, y] = ["95% radius", "Error"].map((title) => logarithmic(least, most, withUnit(" m"), title));
  Chart.at(id).show("Horizontal error against the stated radius", { x, panes: [{ y, series }] });
}
