// Which part of the plane the map shows, and the mouse, touches and keys that change it.
import { pixelIn } from "page/dom.js";

const MARGIN_PX = 28;
const KEY_STEP_PX = 40;
const SCALES = [2e-5, 2000]; // pixels per metre
const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

export class View {
  centre = [0, 0];
  scale = 1;
  width = 1;
  height = 1;
  #home = { points: [], leastSpan: 1 };
  #moved = false;

  constructor(element, onChange) {
    this.onChange = onChange;
    this.#followPointers(element);
    element.addEventListener("keydown", (event) => this.#onKey(event));
    element.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(2 ** (-event.deltaY / (event.deltaMode ? 10 : 300)), pixelIn(element, event));
    });
  }

  get middle() {
    return [this.width / 2, this.height / 2];
  }

  toPixel([x, y]) {
    return [this.width / 2 + (x - this.centre[0]) * this.scale, this.height / 2 - (y - this.centre[1]) * this.scale];
  }

  toPoint([left, top]) {
    return [this.centre[0] + (left - this.width / 2) / this.scale, this.centre[1] - (top - this.height / 2) / this.scale];
  }

  shows(point, margin = 0) {
    const [left, top] = this.toPixel(point);
    return left >= -margin && left <= this.width + margin && top >= -margin && top <= this.height + margin;
  }

  resize(width, height) {
    Object.assign(this, { width, height });
    if (this.#moved) this.onChange();
    else this.reset();
  }

  /** What `reset` shows from now on. */
  setHome(points, leastSpan) {
    this.#home = { points, leastSpan };
    this.reset();
  }

  reset() {
    this.fit(this.#home.points);
    this.#moved = false;
  }

  fit(points, leastSpan = this.#home.leastSpan) {
    const bounds = [0, 1].map((axis) => {
      const values = points.filter(Boolean).map((point) => point[axis]);
      return values.length ? [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))] : [0, 0];
    });
    const room = [this.width, this.height].map((pixels) => Math.max(pixels - 2 * MARGIN_PX, 1));
    const scales = bounds.map(([low, high], axis) => room[axis] / Math.max(high - low, leastSpan));
    this.moveTo(bounds.map(([low, high]) => (low + high) / 2), Math.min(...scales));
  }

  moveTo(centre, scale = this.scale) {
    Object.assign(this, { centre, scale });
    this.#moved = true;
    this.onChange();
  }

  pan(right, down) {
    this.moveTo([this.centre[0] - right / this.scale, this.centre[1] + down / this.scale]);
  }

  /** The point under `pixel` stays there. */
  zoom(factor, pixel = this.middle) {
    const scale = Math.max(SCALES[0], Math.min(this.scale * factor, SCALES[1]));
    const fixed = this.toPoint(pixel);
    this.moveTo(fixed.map((value, axis) => value + ((this.centre[axis] - value) * this.scale) / scale), scale);
  }

  #onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const step = event.shiftKey ? KEY_STEP_PX / 8 : KEY_STEP_PX;
    if (event.key in ARROWS) this.pan(...ARROWS[event.key].map((sign) => sign * step));
    else if (event.key === "+" || event.key === "=") this.zoom(2);
    else if (event.key === "-") this.zoom(0.5);
    else if (event.key === "0") this.reset();
    else return;
    event.preventDefault();
  }

  /** One pointer drags, and two pinch. */
  #followPointers(element) {
    const held = new Map();
    element.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      held.set(event.pointerId, pixelIn(element, event));
      element.setPointerCapture(event.pointerId);
    });
    element.addEventListener("lostpointercapture", (event) => held.delete(event.pointerId));
    element.addEventListener("pointermove", (event) => {
      if (!held.has(event.pointerId)) return;
      const [before, now] = [held.get(event.pointerId), pixelIn(element, event)];
      held.set(event.pointerId, now);
      const other = [...held.values()].find((pixel) => pixel !== now);
      const reach = ([left, top]) => Math.hypot(left - other[0], top - other[1]) + 1;
      if (other) this.zoom(reach(now) / reach(before), other);
      else this.pan(now[0] - before[0], now[1] - before[1]);
    });
  }
}
