// The report of CSI fixes, which are separate samples and not a path.
import { chart, curve, plain, showScores } from "page/charts.js";
import { byMetres, COLOUR } from "page/colours.js";
import { data, highest, known, unpack } from "page/data.js";
import { byId, fillEvents, fillMenu } from "page/dom.js";
import { count, facts, metres, percent, stamp } from "page/format.js";
import { classDots, crosses, nearest, siteCorners, surroundings } from "page/layers.js";
import { Plan } from "page/map.js";
import { placeAll, SITE } from "page/projection.js";

const CAUSE_COLOURS = ["#0f172a", "#c026d3", "#16a34a", "#7c3aed", "#92400e", "#0891b2", "#be123c", "#65a30d", "#64748b"];
const MOST_CHART_POINTS = 2000;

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
  await showScores(data, "all samples");
  if (causes.length) await chartCauses(causes);
  if (samples.radius) await chartRadii(causes.length ? "radii" : "timeline", samples);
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
  const bars = causes.map(({ cause, colour, share }) => ({ type: "bar", name: plain(cause), ...share, marker: { color: colour } }));
  const layout = { barmode: "stack", bargap: 0, xaxis: { title: { text: "Sample" } }, yaxis: { tickformat: ".0%" } };
  return chart("timeline", "Share of samples with no fix, through the file", bars, layout);
}

function chartRadii(id, { radius, error }) {
  if (!error) {
    const histogram = { type: "histogram", x: radius, marker: { color: COLOUR.track } };
    return chart(id, "Stated 95% radii", [histogram], { showlegend: false, xaxis: { ticksuffix: " m" } });
  }
  const stride = Math.ceil(error.length / MOST_CHART_POINTS);
  const [x, y] = [radius, error].map((values) => values.filter((_, row) => row % stride === 0));
  const cloud = { name: "Samples", x, y, mode: "markers", marker: { size: 3, color: COLOUR.track, opacity: 0.4 } };
  const limit = curve("Error = radius", COLOUR.truth, [0.05, 100], [0.05, 100], { line: { width: 1 } });
  const axis = (text) => ({ type: "log", dtick: 1, ticksuffix: " m", title: { text } });
  return chart(id, "Horizontal error against the stated radius", [cloud, limit], { xaxis: axis("95% radius"), yaxis: axis("Error") });
}
