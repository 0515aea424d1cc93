// The map: layers on a canvas, with a second canvas above it so that playing redraws only the moving marks.
import { multiples, roundLength, withUnit } from "page/axes.js";
import { fillLegend, freshPen, paint, showTip } from "page/canvas.js";
import { data } from "page/data.js";
import { byId, onTap, pixelIn } from "page/dom.js";
import { Streets } from "page/streets.js";
import { View } from "page/view.js";

const REACH_PX = 11;
const MOST_TIP_LINES = 24;
const GRID_PX = 130; // the widest step of the grid and scale bar

export class Plan {
  /** Called with a point of the plane, and the reach in metres, when the user picks one. */
  onPick = () => {};
  #layers = [];
  #marks = [];
  #hidden = new Set();
  #frame = null;

  constructor() {
    const canvas = byId("map");
    this.view = new View(canvas, () => this.#invalidate());
    this.streets = new Streets(this.view);
    this.#resize();
    new ResizeObserver(() => this.#resize()).observe(canvas);
    byId("zoom-in").onclick = () => this.view.zoom(2);
    byId("zoom-out").onclick = () => this.view.zoom(0.5);
    byId("reset").onclick = () => this.view.reset();
    canvas.addEventListener("pointermove", (event) => event.buttons || this.describe(pixelIn(canvas, event)));
    canvas.addEventListener("pointerleave", (event) => (byId("tip").hidden ||= event.pointerType === "mouse"));
    canvas.addEventListener("keydown", (event) => event.key === "Enter" && this.#pick(this.view.middle));
    onTap(canvas, (pixel) => this.#pick(pixel));
  }

  /** Start on another place, which "Reset view" then returns to. */
  setHome(projection, points) {
    this.projection = projection;
    this.view.setHome(points, data.geographic ? 80 : 5);
  }

  /** From the bottom up. A layer that the user has hidden stays so, by its name. */
  setLayers(layers) {
    this.#layers = layers;
    fillLegend(byId("legend"), layers, this.#hidden, () => this.#invalidate());
    this.#invalidate();
  }

  setMarks(marks) {
    this.#marks = marks;
    this.#paint("marks", marks);
  }

  /** Show, beside a pixel, what the layers have there. */
  describe(pixel) {
    const { view } = this;
    const lines = this.#shown().reverse().flatMap((layer) => layer.describe?.(view.toPoint(pixel), REACH_PX / view.scale) ?? []);
    const rest = lines.length > MOST_TIP_LINES ? [`and ${lines.length - MOST_TIP_LINES} more: zoom in`] : [];
    showTip(byId("tip"), [...lines.slice(0, MOST_TIP_LINES), ...rest].join("\n"), pixel);
  }

  /** Bring points into view, and the map onto the screen. One point is described too. */
  visit(points) {
    const found = points.filter(Boolean);
    if (found.length) this.view.fit(found);
    else this.view.reset();
    if (found.length === 1) this.describe(this.view.middle);
    byId("map-stack").scrollIntoView({ block: "nearest" });
  }

  #pick(pixel) {
    this.onPick(this.view.toPoint(pixel), REACH_PX / this.view.scale);
    this.describe(pixel);
  }

  #shown() {
    return this.#layers.filter((layer) => !this.#hidden.has(layer.name));
  }

  #resize() {
    const { clientWidth, clientHeight } = byId("map");
    this.view.resize(clientWidth, clientHeight);
    this.#redraw();
  }

  #invalidate() {
    byId("tip").hidden = true;
    this.#frame ??= requestAnimationFrame(() => this.#redraw());
  }

  #redraw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = null;
    if (!this.projection) return;
    const ruler = { draw: (pen, view) => (data.geographic ? drawScaleBar : drawGrid)(pen, view, this.projection) };
    this.#paint("map", [...this.#shown(), ruler]);
    this.#paint("marks", this.#marks);
    this.streets.update(this.projection.world);
  }

  #paint(id, layers) {
    const pen = freshPen(byId(id), this.view.width, this.view.height);
    for (const layer of layers) paint(layer, pen, this.view, this.#hidden);
  }
}

const lengthText = withUnit(" m");

function drawScaleBar(pen, view, projection) {
  const pixelsPerMetre = view.scale * projection.stretch(view.centre);
  const metres = roundLength(GRID_PX / pixelsPerMetre);
  pen.fillRect(10, view.height - 10, metres * pixelsPerMetre, 2);
  pen.fillText(lengthText(metres), 10, view.height - 15);
}

function drawGrid(pen, view) {
  const step = roundLength(GRID_PX / view.scale);
  const [[west, north], [east, south]] = [[0, 0], [view.width, view.height]].map((pixel) => view.toPoint(pixel));
  for (const x of multiples(step, west, east)) {
    const [left] = view.toPixel([x, 0]);
    pen.rect(left, 0, 1, view.height);
    if (left > 40) pen.fillText(lengthText(x), left + 3, view.height - 4);
  }
  for (const y of multiples(step, south, north)) {
    const [, top] = view.toPixel([0, y]);
    pen.rect(0, top, view.width, 1);
    pen.fillText(lengthText(y), 3, top - 3);
  }
  pen.globalAlpha = 0.07;
  pen.fill();
}
