// Error, power, beam and cell on one time axis, with the stretches that were not tracked.
import { linear, timeAxis, withUnit } from "page/axes.js";
import { Chart } from "page/chart.js";
import { byValue, COLOUR, stateColour } from "page/colours.js";
import { highest, known, quantile, rowAt } from "page/data.js";
import { byId, onTap, pixelIn, TAP_PX } from "page/dom.js";
import { boxes, curve } from "page/series.js";

const SNAP_PX = 7; // a click this near to a peak means the peak
const SHORTEST_SPAN_S = 0.1;
const BAND_NAMES = { coasting: "Coasting", lost: "Lost", gap: "Gap" };

export class Timeline {
  #time = 0;

  /** `onPick` is called with a row of the moments. */
  constructor(onPick) {
    this.chart = Chart.at("timeline");
    this.chart.onDraw = () => this.setTime(this.#time);
    byId("time-zoom").hidden = false;
    byId("time-in").onclick = () => this.#zoom(4);
    byId("time-out").onclick = () => this.#zoom(1 / 4);
    byId("time-reset").onclick = () => this.#draw(this.#whole());
    onTap(this.chart.canvas, (pixel) => this.chart.holds(pixel) && onPick(this.#rowUnder(pixel)));
    this.#zoomByDragging(this.chart.canvas);
  }

  show(journey) {
    this.journey = journey;
    this.moments = journey.moments;
    this.cells = byValue(journey.moments.cell ?? []);
    this.#draw(this.#whole());
  }

  /** The cursor lies above the chart, so that playing never redraws it. */
  setTime(time) {
    this.#time = time;
    const { box, x } = this.chart;
    Object.assign(byId("cursor").style, { transform: `translateX(${x(time)}px)`, top: `${box.top}px`, height: `${box.bottom - box.top}px` });
    byId("cursor").hidden = !this.chart.holds([x(time), box.top]);
  }

  /** Pan, if that is needed to show the cursor. */
  reveal() {
    if (byId("cursor").hidden) this.#zoom(1);
  }

  #whole() {
    const { t } = this.moments;
    const margin = Math.max(0.01 * (t.at(-1) - t[0]), SHORTEST_SPAN_S);
    return [t[0] - margin, t.at(-1) + margin];
  }

  /** The heights fit what is in the span. */
  #draw(span) {
    const { moments } = this;
    const [from, to] = span.map((time) => rowAt(moments.t, time));
    const shown = Object.fromEntries(Object.entries(moments).map(([name, values]) => [name, values.slice(from, to + 2)]));
    const panes = [errorPane(shown), ...coveragePanes(shown, this.cells)];
    const describe = (pixel) => this.journey.caption(this.#rowUnder(pixel));
    this.span = span;
    this.chart.show(`${moments.error ? "Error" : "Uncertainty"}${panes.length > 1 ? " and coverage" : ""}`, { x: timeAxis(...span), panes, describe });
  }

  #zoom(factor) {
    const [first, last] = this.#whole();
    const length = Math.min(Math.max((this.span[1] - this.span[0]) / factor, SHORTEST_SPAN_S), last - first);
    const start = Math.max(first, Math.min(this.#time - length / 2, last - length));
    this.#draw([start, start + length]);
  }

  /** A finger that moves up or down scrolls the page instead, which cancels the drag. */
  #zoomByDragging(canvas) {
    let start = null;
    const ends = (event) => {
      const { left, right } = this.chart.box;
      return [start, pixelIn(canvas, event)[0]].map((pixel) => Math.max(left, Math.min(pixel, right))).sort((a, b) => a - b);
    };
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      start = pixelIn(canvas, event)[0];
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!known(start)) return;
      const [from, to] = ends(event);
      Object.assign(byId("selection").style, { left: `${from}px`, width: `${to - from}px` });
    });
    canvas.addEventListener("pointerup", (event) => {
      const [from, to] = ends(event);
      const [first, last] = [from, to].map(this.chart.x.value);
      if (known(start) && to - from >= TAP_PX) this.#draw([first, Math.max(last, first + SHORTEST_SPAN_S)]);
    });
    canvas.addEventListener("lostpointercapture", () => {
      start = null;
      byId("selection").style.width = 0;
    });
  }

  /** The top of a peak of error near the pixel, or else the moment under it. */
  #rowUnder([left, top]) {
    const { t, state, error = this.moments.radius } = this.moments;
    const [from, under, to] = [-SNAP_PX, 0, SNAP_PX].map((offset) => rowAt(t, this.chart.x.value(left + offset)));
    if (!error || top > this.chart.panes[0].bottom) return under;
    const peak = highest(error, Array.from({ length: to - from + 1 }, (_, index) => from + index));
    const isPeak = known(peak) && !(error[peak - 1] > error[peak]) && !(error[peak + 1] > error[peak]);
    const flat = [from, under, to].every((row) => error[row] === error[peak]);
    const deepInGap = [from, under, to].every((row) => state[row] === "gap");
    return isPeak && !flat && !deepInGap ? peak : under;
  }
}

/** Each run of one value, as [start, end, value]. */
function runs(t, values) {
  const starts = [...values.keys()].filter((row) => !row || values[row] !== values[row - 1]);
  return starts.map((row, index) => [t[row], t[starts[index + 1]] ?? t.at(-1), values[row]]);
}

function errorPane({ t, error, gnssError, radius, state }) {
  // Fixes that are far off, and the radius when lost, would flatten the error that matters; so they run off the top.
  const usualRadius = radius?.filter((_, row) => state[row] !== "lost");
  const heights = [quantile(error, 1), quantile(gnssError, 0.9), quantile(usualRadius, error ? 0.9 : 0.99)];
  const top = 1.08 * Math.max(0.1, ...heights.filter(known));
  const bands = Object.keys(BAND_NAMES).filter((each) => state.includes(each)).map((wanted) => {
    const colour = stateColour(wanted);
    const own = runs(t, state).filter(([, , each]) => each === wanted);
    return boxes(BAND_NAMES[wanted], colour, own.flatMap(([start, end]) => [[start, end, 0, top, `${colour}30`], [start, end, 0.96 * top, top]]));
  });
  const curves = [
    radius && curve("95% radius", "#93b4f5", t, radius),
    gnssError && curve("GNSS error", COLOUR.gnss, t, gnssError),
    error && curve("Error", COLOUR.track, t, error, { width: 2 }),
  ];
  return { height: 5, y: linear(0, top, withUnit(" m")), series: [...bands, ...curves.filter(Boolean)] };
}

/** `cells` are the classes that colour the map too. */
function coveragePanes({ t, power, beam, cell }, cells) {
  const axisOf = (values, title) => {
    const [low, high] = [0, 1].map((share) => quantile(values, share) ?? 0);
    return linear(low - 0.5, high + 0.5, withUnit(""), { gap: 42, leastStep: 1, title });
  };
  const panes = [];
  if (power) panes.push({ height: 2.5, y: axisOf(power, "dBm"), series: [curve(null, COLOUR.panel, t, power, { width: 1.5 })] });
  if (beam) panes.push({ height: 1.6, y: axisOf(beam, "Beam"), series: [curve(null, COLOUR.truth, t, beam, { steps: true })] });
  if (cell) {
    const colours = new Map(cells.map(({ name, colour }) => [name, colour]));
    const strip = runs(t, cell).filter(([, , name]) => known(name)).map(([start, end, name]) => [start, end, 0, 1, colours.get(name)]);
    panes.push({ height: 0.7, y: { range: [0, 1], ticks: () => [], title: "Cell" }, series: [boxes(null, null, strip)] });
  }
  return panes;
}
