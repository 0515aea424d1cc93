// The report of a map file: the ground surveyed, what is heard there, and the accuracy to expect.
import { linear, withUnit } from "page/axes.js";
import { Chart } from "page/chart.js";
import { byCount, byPower, byValue, COLOUR } from "page/colours.js";
import { data, known, rowAt, unpack } from "page/data.js";
import { byId, fillEvents, fillMenu } from "page/dom.js";
import { count, dbm, facts, percent } from "page/format.js";
import { classDots, dots, nearest, surroundings } from "page/layers.js";
import { Plan } from "page/map.js";
import { placeAll, projectionFor } from "page/projection.js";
import { showHeadline } from "page/scores.js";
import { boxes } from "page/series.js";

const DOT_PX = 6;
const LISTED_CELLS = 12;
const LEAST_SHARE = 0.001; // of a transmitter that was heard at all
const ONE_TRANSMITTER = "Power";
const checked = data.accuracy?.heldOutPasses > 0;
const COLOURINGS = {
  "Accuracy to expect": { column: "passes", classes: byAccuracy },
  Passes: { column: "passes", classes: (passes) => byCount(passes, "pass", "passes") },
  "Cells heard": { column: "cells", classes: (cells) => byCount(cells, "cell", "cells") },
  "Strongest cell": { column: "strongest", classes: (numbers) => byValue(numbers, (number) => data.cells[number].name) },
  "Strongest power": { column: "power", classes: byPower },
};

export async function showSurvey() {
  const squares = await unpack(data.squares);
  byId("subtitle").textContent = facts(...data.summary);
  if (data.accuracy) showHeadline(checked ? "Error to expect on surveyed ground" : "Error of its own scans: another pass will do worse", data.accuracy.figures);
  if (data.beams) chartBeams(data.beams);
  if (squares.x || data.panels) await showGround(squares);
  else byId("map-card").hidden = true;
}

async function showGround(squares) {
  const panels = data.panels ?? [];
  const projection = projectionFor(true, squares.x ?? panels.map(({ x }) => x), squares.y ?? panels.map(({ y }) => y));
  const points = placeAll(projection, squares.x, squares.y);
  const plan = new Plan();
  const { below, above } = surroundings(projection);
  const transmitters = (data.cells ?? []).flatMap((cell) => cell.beams.map((beam) => ({ cell, beam })));
  const showLayers = async () => {
    const [colouring, chosen] = [byId("colour").value, byId("transmitter").selectedIndex];
    const heard = colouring === ONE_TRANSMITTER ? await powersOf(transmitters[chosen], points.length) : null;
    if (colouring !== byId("colour").value || chosen !== byId("transmitter").selectedIndex) return;
    const describe = (point, reach) => {
      const row = nearest(points, point, Math.max(reach, data.spacing));
      return known(row) ? [caption(squares, row, projection, heard)] : [];
    };
    byId("transmitter-choice").hidden = !heard;
    plan.setLayers([...below, ...groundLayers(squares, points, colouring, heard), ...above, { describe }]);
  };
  const colourings = Object.keys(COLOURINGS).filter((name) => squares[COLOURINGS[name].column]);
  fillMenu(byId("colour"), transmitters.length ? [...colourings, ONE_TRANSMITTER] : colourings);
  fillMenu(byId("transmitter"), transmitters.map(({ cell, beam }) => facts(cell.name, known(beam) && `SSB ${beam}`)));
  byId("colour-choice").hidden = !byId("colour").length;
  byId("colour").onchange = byId("transmitter").onchange = showLayers;
  plan.setHome(projection, points.length ? points : panels.map(({ x, y }) => projection.place(x, y)));
  const stretches = (data.stretches ?? []).map(({ number, metres }) => ({
    text: `${metres.toLocaleString("en")} m passed only once`,
    colour: COLOUR.finding,
    go: () => plan.visit(points.filter((_, row) => squares.stretch[row] === number)),
  }));
  const widest = (data.cells ?? []).toSorted((a, b) => b.squares - a.squares).slice(0, LISTED_CELLS);
  const cells = widest.map((cell) => ({
    text: `${cell.name}, in ${count(cell.squares, "square")}`,
    colour: COLOUR.panel,
    go: () => {
      byId("colour").value = ONE_TRANSMITTER;
      byId("transmitter").selectedIndex = transmitters.findIndex((each) => each.cell === cell);
      showLayers().then(() => plan.visit([]));
    },
  }));
  fillEvents([
    { heading: "Accuracy to expect", note: data.cells && accuracyNote() },
    { heading: "Where to survey next", items: stretches },
    { heading: "Cells heard most widely", items: cells },
  ]);
  await showLayers();
}

function accuracyNote() {
  const beyond = "Off the dots, even across a street, expect errors several times as large: survey there first.";
  if (!data.accuracy) return `The survey is too short to measure its accuracy. ${beyond}`;
  if (!checked) return `Too little ground was passed twice to test one pass on the others. Pass it again. ${beyond}`;
  return `The figures come from ${count(data.accuracy.heldOutPasses, "stretch", "stretches")} of the survey, each tracked on a map that lacked it. Ground passed once could not be tested. ${beyond}`;
}

/** The map's one figure, on the ground where it was measured. */
function byAccuracy(passes) {
  const tested = (row) => checked && passes[row] > 1;
  const [median, high] = (data.accuracy?.figures ?? []).map(([, figure]) => figure);
  return [
    { name: "Surveyed, but untested", colour: COLOUR.finding, rows: [...passes.keys()].filter((row) => !tested(row)) },
    { name: `Expect ${median}, and 95% within ${high}`, colour: COLOUR.track, rows: [...passes.keys()].filter(tested) },
  ];
}

/** A transmitter's power in each square, and the share of its carrier's scans that heard it. With no beam, the cell's strongest. */
async function powersOf({ cell, beam }, squareCount) {
  const [table, scanned] = await Promise.all([cell.heard, data.scanned[cell.carrier]].map(unpack));
  const [power, share] = [0, 1].map(() => Array(squareCount).fill(null));
  for (const square of scanned.square) share[square] = 0;
  table.square.forEach((square, row) => {
    if (known(beam) && table.beam[row] !== beam) return;
    share[square] = Math.max(share[square], table.share[row], LEAST_SHARE);
    if (known(table.power?.[row])) power[square] = Math.max(power[square] ?? -Infinity, table.power[row]);
  });
  return { power, share };
}

function groundLayers(squares, points, colouring, heard) {
  const size = [DOT_PX, 1.2 * data.spacing];
  if (heard) {
    const rowsWhere = (holds) => [...points.keys()].filter(holds);
    const classes = [
      { name: "Not heard", colour: COLOUR.none, rows: rowsWhere((row) => heard.share[row] === 0) },
      { name: "Heard, with no power logged", colour: COLOUR.panel, rows: rowsWhere((row) => heard.share[row] && !known(heard.power[row])) },
      ...byPower(heard.power),
    ];
    return [dots("No scan of its carrier", "#d5dbe4", points, DOT_PX / 2), ...classDots(classes, "", points, ...size)];
  }
  if (!points.length) return [];
  if (!(colouring in COLOURINGS)) return [dots("Surveyed routes", COLOUR.track, points, ...size)];
  const { column, classes } = COLOURINGS[colouring];
  return [dots(null, "#d5dbe4", points, DOT_PX / 2), ...classDots(classes(squares[column]), "cell", points, ...size)];
}

function caption(squares, row, projection, heard) {
  const { x, y, passes, cells, strongest, power } = squares;
  const lines = [
    projection.text(x[row], y[row]),
    facts(passes && count(passes[row], "pass", "passes"), known(cells?.[row]) && `${count(cells[row], "cell")} heard`),
    known(strongest?.[row]) && facts(`Strongest: ${data.cells[strongest[row]].name}`, known(power?.[row]) && dbm(power[row])),
    known(heard?.share[row]) && facts(`This one: in ${percent(heard.share[row])} of scans`, known(heard.power[row]) && dbm(heard.power[row])),
  ];
  return lines.filter(Boolean).join("\n");
}

function chartBeams({ angles, ssbs, shares }) {
  const half = (angles[1] - angles[0]) / 2;
  const darkest = Math.max(...shares.map((each) => Math.max(...each)));
  const squares = shares.flatMap((ofBeam, row) =>
    ofBeam.map((share, at) => [angles[at] - half, angles[at] + half, ssbs[row] - 0.5, ssbs[row] + 0.5, `rgb(30 58 138 / ${share / darkest})`]),
  );
  const describe = ([left, top], chart) => {
    const [at, ssb] = [rowAt(angles, chart.x.value(left) + half), Math.round(chart.panes[0].y.value(top))];
    return `SSB ${ssb} at ${angles[at]}°: ${percent(shares[ssbs.indexOf(ssb)]?.[at] ?? 0)}`;
  };
  const x = linear(angles[0], angles.at(-1), withUnit("°"), { gap: 110, title: "Clockwise from the panel's azimuth" });
  const y = linear(ssbs[0] - 0.5, ssbs.at(-1) + 0.5, withUnit(""), { leastStep: 1, title: "SSB index" });
  Chart.at("timeline").show(`Chance of each beam, by angle; darkest is ${percent(darkest)}`, { x, panes: [{ y, series: [boxes(null, null, squares)] }], describe });
}
