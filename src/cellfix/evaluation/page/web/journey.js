// One device's moments, as layers of the map and as words.
import { byMetres, byPower, byValue, COLOUR, stateColour, stateOf } from "page/colours.js";
import { data, known, unpack } from "page/data.js";
import { dbm, facts, metres, stamp } from "page/format.js";
import { classDots, crosses, dots, ellipses, line, nearest, together } from "page/layers.js";
import { placeAll, projectionFor } from "page/projection.js";

const ELLIPSES_ALONG_TRACK = 60;
const DOT_PX = 8;
// What the track can be coloured by: a column, its classes, a word for one of them, and a name for rows without.
const COLOURINGS = {
  "Serving cell": { column: "cell", classes: byValue, noun: "cell", none: "No serving cell" },
  Beam: { column: "beam", classes: (beams) => byValue(beams, (beam) => `SSB ${beam}`), noun: "beam", none: "No beam" },
  Power: { column: "power", classes: byPower, none: "No power" },
  Error: { column: "error", classes: byMetres, none: "Not scored" },
  "95% radius": { column: "radius", classes: byMetres, none: "No radius" },
};

export class Journey {
  static async of(device) {
    return new Journey(await unpack(device.moments));
  }

  constructor(moments) {
    const { x, y, trueX, trueY, gnssX, gnssY } = moments;
    this.projection = projectionFor(data.geographic, x ?? trueX, y ?? trueY);
    this.track = placeAll(this.projection, x, y);
    this.truth = placeAll(this.projection, trueX, trueY);
    this.gnss = placeAll(this.projection, gnssX, gnssY);
    this.moments = { ...moments, state: moments.status.map((status, row) => stateOf(status, this.track[row])) };
  }

  colourings() {
    return ["Status", ...Object.keys(COLOURINGS).filter((name) => this.moments[COLOURINGS[name].column])];
  }

  layers(colouring) {
    const { track, truth, gnss } = this;
    const held = track.map((point, row) => (this.moments.state[row] === "lost" ? null : point));
    const coloured = colouring in COLOURINGS;
    const describe = (point, reach) => [nearest(track, point, reach)].filter(known).map((row) => this.caption(row));
    return [
      ...(coloured ? [] : this.#regions()),
      ...(gnss.length ? [dots("GNSS", COLOUR.gnss, gnss, coloured ? 2.5 : 3.5)] : []),
      line(null, COLOUR.none, track, 1, [3, 3]),
      ...(coloured ? this.#coloured(COLOURINGS[colouring]) : [line("Track", COLOUR.track, held, 2.5), ...this.#stretches("coasting", "Coasting")]),
      ...this.#stretches("lost", "Lost"),
      ...this.#stretches("gap", "Gap"),
      ...(truth.length ? [line("Truth", COLOUR.truth, truth, 1)] : []),
      { describe },
    ];
  }

  /** Where everything is at one moment. */
  marks(row) {
    const colour = stateColour(this.moments.state[row]);
    const pin = (point, fill, pixels) => together(dots(null, "#fff", [point], pixels + 5), dots(null, fill, [point], pixels));
    return [
      ellipses(null, colour, this.#ellipses([row]), 0.2),
      pin(this.gnss[row], COLOUR.gnss, 8),
      pin(this.truth[row], COLOUR.truth, 8),
      pin(this.track[row], colour, 12),
    ];
  }

  /** The points that show a moment. With no position, those are the last before it and the next after. */
  around(row) {
    const { track } = this;
    const own = track[row] ? [track[row]] : [track.slice(0, row).findLast(Boolean), track.slice(row).find(Boolean)];
    return [...own, this.truth[row]].filter(Boolean);
  }

  position(row) {
    const { x, y, z } = this.moments;
    return this.track[row] ? this.projection.text(x[row], y[row]) + (known(z?.[row]) ? `, ${z[row].toFixed(2)}` : "") : "";
  }

  caption(row) {
    const say = (column, words) => known(this.moments[column]?.[row]) && words(this.moments[column][row]);
    const age = say("scoreAge", (seconds) => seconds >= 0.005 && ` (${seconds.toFixed(seconds < 0.1 ? 2 : 1)} s earlier)`) || "";
    const positioning = facts(
      `${stamp(this.moments.t[row]).replace(/0{1,2}$/, "")} UTC`,
      this.moments.status[row],
      !this.track[row] && "no position",
      say("radius", (radius) => `95% radius ${metres(radius)}`),
      this.track[row] && say("error", (error) => `error ${metres(error)}${age}`),
    );
    const radio = facts(
      say("gnssError", (error) => `GNSS error ${metres(error)}`),
      say("cell", String),
      say("beam", (beam) => `SSB ${beam}`),
      say("power", dbm),
    );
    return [positioning, radio].filter(Boolean).join("\n");
  }

  #ellipses(rows) {
    const { major, minor, azimuth } = this.moments;
    return rows.filter((row) => this.track[row] && known(major?.[row]) && known(minor?.[row])).map((row) => {
      const stretch = this.projection.stretch(this.track[row]);
      return { point: this.track[row], major: Math.abs(major[row]) * stretch, minor: Math.abs(minor[row]) * stretch, azimuth: azimuth?.[row] ?? 0 };
    });
  }

  #regions() {
    const { state } = this.moments;
    const stride = Math.ceil(state.length / ELLIPSES_ALONG_TRACK);
    const shapes = this.#ellipses([...state.keys()].filter((row) => row % stride === 0 && state[row] !== "lost"));
    return shapes.length ? [ellipses("95% region", COLOUR.track, shapes, 0.07)] : [];
  }

  #coloured({ column, classes, noun, none }) {
    const values = this.moments[column];
    const without = [...values.keys()].filter((row) => !known(values[row]) && this.track[row]);
    return [
      ...classDots([{ name: none, colour: COLOUR.none, rows: without }], noun, this.track, DOT_PX / 2),
      ...classDots(classes(values), noun, this.track, DOT_PX),
    ];
  }

  /** The rows in one state. Where they have no position, a dashed line joins a cross at each end of what is missing. */
  #stretches(wanted, name) {
    const { state } = this.moments;
    if (!state.includes(wanted)) return [];
    const colour = stateColour(wanted);
    const placed = state.map((each, row) => (each === wanted ? this.track[row] : null));
    const missing = [];
    let [last, broken] = [null, false];
    state.forEach((each, row) => {
      broken ||= each === wanted && !this.track[row];
      if (!this.track[row]) return;
      if (broken) missing.push(last, this.track[row], null);
      [last, broken] = [this.track[row], false];
    });
    if (broken) missing.push(last);
    const parts = [line(name, colour, placed, 3), dots(null, colour, placed, wanted === "lost" ? 6 : 3)];
    return [together(...parts, line(null, colour, missing, 1.2, [3, 5]), crosses(null, colour, missing))];
  }
}
