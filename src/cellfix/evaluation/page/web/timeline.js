// Error, power, beam and cell on one time axis, with the stretches that were not tracked.
import { AXIS, chart, curve, plain } from "page/charts.js";
import { byValue, COLOUR, stateColour } from "page/colours.js";
import { highest, known, quantile, rowAt } from "page/data.js";
import { byId, onTap } from "page/dom.js";
import { stamp } from "page/format.js";

const SNAP_PX = 7; // a click this near to a peak means the peak
const BAND_NAMES = { coasting: "Coasting", lost: "Lost", gap: "Gap" };
const PANE_SPACE = 0.04;

export class Timeline {
  #time = 0;

  /** `onPick` is called with a row of the moments. */
  constructor(onPick) {
    this.element = byId("timeline");
    byId("time-zoom").hidden = false;
    byId("time-in").onclick = () => this.#zoom(4);
    byId("time-out").onclick = () => this.#zoom(1 / 4);
    byId("time-reset").onclick = () => this.#zoom(0);
    onTap(this.element, (pixel, event) => event.target.matches(".nsewdrag") && onPick(this.#rowUnder(pixel)));
  }

  async show(moments) {
    const first = !this.moments;
    this.moments = moments;
    const x = moments.t.map(stamp);
    const panes = [errorPane(moments, x), ...coveragePanes(moments, x)];
    const layout = { hovermode: "x", xaxis: { type: "date", range: this.#whole().map(stamp), anchor: `y${panes.length > 1 ? panes.length : ""}` } };
    const total = panes.reduce((sum, pane) => sum + pane.height, 0) / (1 - PANE_SPACE * (panes.length - 1));
    let top = 1;
    const traces = panes.flatMap(({ height, axis, traces }, index) => {
      const number = index ? index + 1 : "";
      layout[`yaxis${number}`] = { ...AXIS, ...axis, fixedrange: true, domain: [Math.max(top - height / total, 0), top] };
      top -= height / total + PANE_SPACE;
      return traces.map((trace) => ({ showlegend: !index, ...trace, yaxis: `y${number}` }));
    });
    await chart("timeline", `${moments.error ? "Error" : "Uncertainty"}${panes.length > 1 ? " and coverage" : ""} (UTC)`, traces, layout);
    if (first) this.element.on("plotly_afterplot", () => this.setTime(this.#time));
    this.setTime(this.#time);
  }

  /** The cursor lies above the chart, so that playing never makes Plotly redraw. */
  setTime(time) {
    this.#time = time;
    if (!this.element.data) return;
    const { xaxis, _size: plot } = this.element._fullLayout;
    const pixel = xaxis.l2p(time * 1000);
    Object.assign(byId("cursor").style, { transform: `translateX(${plot.l + pixel}px)`, top: `${plot.t}px`, height: `${plot.h}px` });
    byId("cursor").hidden = !(pixel >= -1 && pixel <= plot.w + 1);
  }

  /** Pan, if that is needed to show the cursor. */
  reveal() {
    if (byId("cursor").hidden) this.#zoom(1);
  }

  #whole() {
    const { t } = this.moments;
    const margin = Math.max(0.005 * (t.at(-1) - t[0]), 0.05);
    return [t[0] - margin, t.at(-1) + margin];
  }

  #zoom(factor) {
    if (!this.element.data) return;
    const { xaxis, _size: plot } = this.element._fullLayout;
    const [first, last] = this.#whole();
    const span = Math.min(Math.max((xaxis.p2l(plot.w) - xaxis.p2l(0)) / 1000 / factor, 0.1), last - first);
    const start = Math.max(first, Math.min(this.#time - span / 2, last - span));
    Plotly.relayout(this.element, { "xaxis.range": [start, start + span].map(stamp) });
  }

  /** The top of a peak of error near the click, or else the moment under it. */
  #rowUnder([left, top]) {
    const { xaxis, yaxis, _size: plot } = this.element._fullLayout;
    const { t, state, error = this.moments.radius } = this.moments;
    const rowBy = (offset) => rowAt(t, xaxis.p2l(left - plot.l + offset) / 1000);
    const [from, under, to] = [-SNAP_PX, 0, SNAP_PX].map(rowBy);
    if (!error || top > yaxis._offset + yaxis._length) return under;
    const peak = highest(error, Array.from({ length: to - from + 1 }, (_, index) => from + index));
    const isPeak = known(peak) && !(error[peak - 1] > error[peak]) && !(error[peak + 1] > error[peak]);
    const flat = [from, under, to].every((row) => error[row] === error[peak]);
    return isPeak && !flat && state[under] !== "gap" ? peak : under;
  }
}

function errorPane(moments, x) {
  const { error, gnssError, radius, state } = moments;
  // Fixes that are far off, and the radius when lost, would flatten the error that matters; so they run off the top.
  const usualRadius = radius?.filter((_, row) => state[row] !== "lost");
  const heights = [quantile(error, 1), quantile(gnssError, 0.9), quantile(usualRadius, error ? 0.9 : 0.99)];
  const top = 1.08 * Math.max(0.1, ...heights.filter(known));
  const traces = [];
  if (radius) traces.push(curve("95% radius", "#93b4f5", x, radius, { line: { width: 1 } }));
  if (gnssError) traces.push(curve("GNSS error", COLOUR.gnss, x, gnssError, { line: { width: 1 } }));
  if (error) traces.push(curve("Error", COLOUR.track, x, error));
  const bands = Object.keys(BAND_NAMES).filter((each) => state.includes(each)).map((each) => band(each, state, x, top));
  return { height: 5, axis: { ticksuffix: " m", range: [0, top] }, traces: [...bands, ...traces] };
}

/** A box over each run of one state. Its outline keeps even the shortest in sight. */
function band(wanted, state, x, top) {
  const box = { x: [], y: [] };
  state.forEach((each, row) => {
    if (each !== wanted || state[row - 1] === wanted) return;
    let end = row;
    while (state[end] === wanted && end < state.length - 1) end++;
    box.x.push(x[row], x[row], x[end], x[end]);
    box.y.push(-top, 2 * top, 2 * top, -top);
  });
  const colour = stateColour(wanted);
  return curve(BAND_NAMES[wanted], `${colour}80`, box.x, box.y, { hoverinfo: "skip", fill: "toself", fillcolor: `${colour}2b`, line: { width: 1, simplify: false } });
}

function coveragePanes({ power, beam, cell }, x) {
  const titled = (text, more) => ({ title: { text, standoff: 4, font: { size: 11 } }, nticks: 4, ...more });
  const panes = [];
  if (power) panes.push({ height: 2.5, axis: titled("dBm"), traces: [curve("Power", COLOUR.panel, x, power, { line: { width: 1 } })] });
  if (beam) {
    const steps = curve("Beam", COLOUR.gap, x, beam, { line: { width: 1, shape: "hv" } });
    panes.push({ height: 1.6, axis: titled("Beam", { tickformat: "d" }), traces: [steps] });
  }
  if (cell) panes.push({ height: 0.8, axis: titled("Cell", { showticklabels: false, ticks: "", showgrid: false }), traces: [strip(cell, x)] });
  return panes;
}

/** The serving cell, in the colours that it has on the map. */
function strip(cell, x) {
  const classes = byValue(cell);
  const z = cell.map(() => null);
  classes.forEach(({ rows }, index) => rows.forEach((row) => (z[row] = index + 0.5)));
  const colorscale = classes.flatMap(({ colour }, index) => [index, index + 1].map((edge) => [edge / classes.length, colour]));
  const names = { text: [cell.map((name) => plain(name ?? ""))], hoverinfo: "text" };
  return { name: "Cell", type: "heatmap", x: [...x, x.at(-1)], z: [z], zmin: 0, zmax: classes.length, colorscale, showscale: false, ...names };
}
