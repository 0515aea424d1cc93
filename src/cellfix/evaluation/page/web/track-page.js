// The report of a track: one device at a time, on the map and in time.
import { COLOUR, stateColour, stateOf } from "page/colours.js";
import { data, highest, known, rowAt } from "page/data.js";
import { byId, fillEvents, fillMenu, fillTable, showCard } from "page/dom.js";
import { clock, count, duration, facts, metres } from "page/format.js";
import { Journey } from "page/journey.js";
import { distance, nearest, siteCorners, surroundings } from "page/layers.js";
import { Plan } from "page/map.js";
import { Player } from "page/player.js";
import { showScores } from "page/scores.js";
import { Timeline } from "page/timeline.js";

const HALF_MILLISECOND = 0.0006; // the moments' times are rounded

export const showTrack = () => new TrackPage().choose(0);

class TrackPage {
  #choosing = Promise.resolve();

  constructor() {
    this.plan = new Plan();
    this.player = new Player((row) => this.#showMoment(row));
    this.timeline = new Timeline((row) => this.#seek(row));
    this.plan.onPick = (point, reach) => [nearest(this.journey.track, point, reach)].filter(known).forEach((row) => this.#seek(row));
    fillMenu(byId("device"), data.devices.map(({ name }) => name));
    byId("device-choice").hidden = data.devices.length === 1;
    byId("device").onchange = () => this.choose(byId("device").selectedIndex);
    byId("colour").onchange = () => this.#showLayers();
    byId("position").ariaLabel = byId("position").title = data.geographic ? "Latitude, longitude" : "x, y, z in the site's metres";
    byId("copy").onclick = () => {
      byId("position").select();
      navigator.clipboard?.writeText(byId("position").value);
    };
    if (data.all) {
      showCard("all-scores", `Scores of all ${count(data.all.count, "device")} in the truth`);
      fillTable(byId("all-scores"), data.all.scores);
    }
    if (data.devices.length > 1) this.#listDevices();
  }

  /** Show a device. Choices are taken in turn, so that a slow one cannot overtake a later one. */
  choose(index) {
    byId("device").selectedIndex = index;
    const wanted = () => byId("device").selectedIndex === index && this.device !== data.devices[index];
    return (this.#choosing = this.#choosing.then(() => wanted() && this.#showDevice(data.devices[index])));
  }

  async #showDevice(device) {
    const journey = await Journey.of(device);
    const colouring = byId("colour").value || "Serving cell";
    Object.assign(this, { device, journey, around: surroundings(journey.projection) });
    byId("subtitle").textContent = facts(
      `${count(data.rows, "row")} of ${data.devices.length === 1 ? device.name : count(data.devices.length, "device")}`,
      device.thinned && `${count(journey.moments.t.length, "moment")} drawn, the worst among them`,
    );
    fillMenu(byId("colour"), journey.colourings());
    byId("colour").value = journey.colourings().includes(colouring) ? colouring : "Status";
    byId("colour-choice").hidden = journey.colourings().length === 1;
    this.plan.setHome(journey.projection, [...journey.track, ...journey.truth, ...siteCorners()]);
    this.#showLayers();
    this.#listEvents();
    this.player.load(journey.moments);
    showScores(device, device.name, data.all?.cdf.cellfix);
    this.timeline.show(journey);
    this.player.seek((journey.moments.t.length - 1) >> 1);
  }

  #showLayers() {
    this.plan.setLayers([...this.around.below, ...this.journey.layers(byId("colour").value), ...this.around.above]);
  }

  #showMoment(row) {
    const { journey } = this;
    this.plan.setMarks(journey.marks(row));
    this.timeline.setTime(journey.moments.t[row]);
    byId("readout").textContent = byId("slider").ariaValueText = journey.caption(row);
    byId("position").value = journey.position(row);
    byId("copy").disabled = !journey.track[row];
    if (journey.track[row] && !this.plan.view.shows(journey.track[row])) this.plan.view.moveTo(journey.track[row]);
  }

  #seek(row) {
    this.player.seek(row);
    this.timeline.reveal();
  }

  #visit(row) {
    this.#seek(row);
    this.plan.visit(this.journey.around(row));
  }

  #rowAt(time) {
    return rowAt(this.journey.moments.t, time + HALF_MILLISECOND);
  }

  /** To its moment, and to the panel that it names. One about the whole log shows the whole track. */
  async #visitFinding(index, { time, pci }) {
    await this.choose(index);
    const { projection, track } = this.journey;
    const here = (known(time) && track[this.#rowAt(time)]) || track.find(Boolean) || [0, 0];
    const named = (data.panels ?? []).filter((panel) => known(pci) && panel.pci === pci);
    const [panel] = named.map(({ x, y }) => projection.place(x, y)).sort((a, b) => distance(a, here) - distance(b, here));
    if (known(time)) this.#visit(this.#rowAt(time));
    if (panel || !known(time)) this.plan.visit([panel]);
  }

  #listEvents() {
    const { device, journey } = this;
    const { t, error, radius } = journey.moments;
    const findings = data.devices.flatMap(({ name, findings }, index) =>
      findings.map((finding) => ({
        text: `${data.devices.length > 1 ? `${name}: ` : ""}${finding.text}${finding.timed ? `, from ${clock(finding.time)}` : ""}`,
        colour: COLOUR.finding,
        go: () => this.#visitFinding(index, finding),
      })),
    );
    const extremes = Object.entries({ "Worst error": error, "Widest radius": radius }).filter(([, values]) => values).map(([name, values]) => {
      const row = highest(values);
      return { text: `${name}, ${metres(values[row])}, at ${clock(t[row])}`, colour: COLOUR.track, go: () => this.#visit(row) };
    });
    const spells = device.spells.map(({ status, start, end }) => ({
      text: `${status === "gap" ? "Gap" : status[0].toUpperCase() + status.slice(1)} for ${duration(end - start)}, from ${clock(start)}`,
      colour: stateColour(stateOf(status, false)),
      go: () => this.#visit(this.#rowAt(start)),
    }));
    const unlisted = device.spellCount - spells.length;
    fillEvents([
      { heading: "Faults that tracking found", items: findings },
      { heading: `Moments of ${device.name}`, items: [...extremes, ...spells], note: unlisted && `${count(unlisted, "more stretch", "more stretches")} on the chart.` },
    ]);
  }

  #listDevices() {
    const figures = data.all ? ["Median error", "95th percentile", "Worst error"] : [];
    const rows = data.devices.map((device, index) => [
      Object.assign(document.createElement("button"), { textContent: device.name, onclick: () => this.choose(index).then(() => scrollTo(0, 0)) }),
      ...figures.map((figure) => device.scores?.find(([label]) => label === figure)[1] ?? "-"),
      duration(device.lostSeconds),
      String(device.findings.length),
    ]);
    showCard("devices", "Each device");
    fillTable(byId("devices"), [["", ...figures, "Lost or in gaps", "Faults"], ...rows]);
  }
}
