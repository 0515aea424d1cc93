// The slider and the Play button, which choose one of a device's moments.
import { rowAt } from "page/data.js";
import { byId, fillMenu } from "page/dom.js";

const SPEEDS = [1, 3, 10, 30, 100, 300, 1000, 3000];
const WHOLE_PLAY_S = 40; // the first speed offered plays a track in no longer than this
const GAP_PLAY_S = 0.5;

export class Player {
  #frame = null;

  /** `onRow` is called with each row to show. */
  constructor(onRow) {
    this.onRow = onRow;
    this.slider = byId("slider");
    byId("player").hidden = false;
    fillMenu(byId("speed"), SPEEDS.map((speed) => `${speed}×`));
    this.slider.oninput = () => this.seek(this.slider.valueAsNumber);
    byId("play").onclick = () => (this.#frame ? this.#pause() : this.#play());
  }

  load(moments) {
    const { t, state } = moments;
    const seconds = t.reduce((sum, time, row) => sum + (row && state[row - 1] !== "gap" ? time - t[row - 1] : 0), 0);
    this.moments = moments;
    this.slider.max = t.length - 1;
    byId("speed").value = `${SPEEDS.find((speed) => seconds / speed <= WHOLE_PLAY_S) ?? SPEEDS.at(-1)}×`;
    this.#pause();
  }

  /** Stop at a row. */
  seek(row) {
    this.#pause();
    this.#show(row);
  }

  #show(row) {
    this.slider.value = row;
    this.onRow(row);
  }

  #pause() {
    cancelAnimationFrame(this.#frame);
    this.#frame = null;
    byId("play").textContent = "Play";
  }

  #play() {
    const { t, state } = this.moments;
    let time = t[this.slider.value === this.slider.max ? 0 : this.slider.valueAsNumber];
    let last;
    const step = (now) => {
      const speed = SPEEDS[byId("speed").selectedIndex];
      time += (speed * (now - (last ?? now))) / 1000;
      last = now;
      const row = rowAt(t, time);
      if (row !== this.slider.valueAsNumber) this.#show(row);
      if (row === t.length - 1) return this.#pause();
      if (state[row] === "gap") time = Math.max(time, t[row + 1] - speed * GAP_PLAY_S);
      this.#frame = requestAnimationFrame(step);
    };
    byId("play").textContent = "Pause";
    this.#frame = requestAnimationFrame(step);
  }
}
