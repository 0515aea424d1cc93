// A chart on a canvas: panes, one above another, that share their x axis.
import { scaleOf } from "page/axes.js";
import { fillLegend, freshPen, paint, showTip } from "page/canvas.js";
import { add, byId, pixelIn, showCard } from "page/dom.js";

const MARGIN = { left: 62, right: 14, top: 6, bottom: 38 };
const PANE_GAP_PX = 12;
const charts = new Map();

export class Chart {
  /** Called after each drawing. */
  onDraw = () => {};
  #hidden = new Set();

  /** The one chart of a canvas. */
  static at(id) {
    if (!charts.has(id)) charts.set(id, new Chart(id));
    return charts.get(id);
  }

  constructor(id) {
    this.canvas = byId(id);
    this.legend = Object.assign(document.createElement("div"), { className: "legend" });
    this.canvas.parentElement.before(this.legend);
    const tip = add(this.canvas.parentElement, "div", { className: "tip", hidden: true });
    this.canvas.addEventListener("pointermove", (event) => {
      const pixel = pixelIn(this.canvas, event);
      showTip(tip, !event.buttons && this.holds(pixel) ? this.content.describe?.(pixel, this) : "", pixel);
    });
    this.canvas.addEventListener("pointerleave", () => (tip.hidden = true));
    new ResizeObserver(() => this.#draw()).observe(this.canvas);
  }

  /** `content` is {x, panes, describe(pixel, chart)}, and a pane is {y, series, height}. */
  show(heading, content) {
    showCard(this.canvas.id, heading);
    this.canvas.ariaLabel = heading;
    this.content = content;
    fillLegend(this.legend, content.panes.flatMap(({ series }) => series), this.#hidden, () => this.#draw());
    this.#draw();
  }

  holds([left, top]) {
    return left >= this.box.left && left <= this.box.right && top >= this.box.top && top <= this.box.bottom;
  }

  #draw() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    if (!this.content || !width) return;
    const { x, panes } = this.content;
    const pen = freshPen(this.canvas, width, height);
    const box = { left: MARGIN.left, right: width - MARGIN.right, top: MARGIN.top, bottom: height - MARGIN.bottom };
    const unit = (box.bottom - box.top - PANE_GAP_PX * (panes.length - 1)) / panes.reduce((sum, pane) => sum + (pane.height ?? 1), 0);
    Object.assign(this, { box, x: scaleOf(x, box.left, box.right), panes: [] });
    this.#drawX(pen, x);
    for (const pane of panes) {
      const top = (this.panes.at(-1)?.bottom ?? box.top - PANE_GAP_PX) + PANE_GAP_PX;
      const bottom = top + unit * (pane.height ?? 1);
      this.panes.push({ top, bottom, y: scaleOf(pane.y, bottom, top) });
      paint({ draw: () => this.#drawPane(pen, pane, this.panes.at(-1)) }, pen);
    }
    this.onDraw();
  }

  #drawX(pen, axis) {
    const { left, right, top, bottom } = this.box;
    Object.assign(pen, { textAlign: "center", textBaseline: "middle" });
    for (const tick of axis.ticks(right - left)) {
      const half = pen.measureText(axis.text(tick)).width / 2;
      pen.fillText(axis.text(tick), Math.min(this.x(tick), right + MARGIN.right - half), bottom + 12);
      gridLine(pen, Math.round(this.x(tick)), top, 1, bottom - top);
    }
    pen.fillText(axis.title ?? "", (left + right) / 2, bottom + 29);
  }

  #drawPane(pen, { y: axis, series }, { top, bottom, y }) {
    const { left, right } = this.box;
    const title = () => {
      pen.rotate(-Math.PI / 2);
      pen.fillText(axis.title ?? "", -(top + bottom) / 2, 7);
    };
    paint({ draw: title }, pen);
    pen.textAlign = "right";
    for (const tick of axis.ticks(bottom - top)) {
      pen.fillText(axis.text(tick), left - 5, y(tick));
      gridLine(pen, left, Math.round(y(tick)), right - left, 1);
    }
    pen.rect(left, top, right - left, bottom - top + 1);
    pen.clip();
    for (const each of series) if (!this.#hidden.has(each.name)) paint(each, pen, this.x, y);
  }
}

function gridLine(pen, ...box) {
  paint({ draw: () => Object.assign(pen, { fillStyle: "#e9eef4" }).fillRect(...box) }, pen);
}
