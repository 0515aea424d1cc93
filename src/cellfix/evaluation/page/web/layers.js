// Things to draw on the map. A layer is {name, colour, draw(pen, view, hidden names)}; the legend lists those with a name.
// It may also have describe(point, reach), for the lines of text about what lies within `reach` metres of a point.
import { paint } from "page/canvas.js";
import { COLOUR, coloursRepeat } from "page/colours.js";
import { data, known } from "page/data.js";
import { count } from "page/format.js";

const PANEL_PX = 20;
const RADIANS = Math.PI / 180;

export const distance = (from, to) => Math.hypot(from[0] - to[0], from[1] - to[1]);

/** The row of the point nearest to `point`, if one is within reach. Of equals, the later is on top. */
export function nearest(points, point, reach) {
  let best;
  points.forEach((each, row) => {
    if (each && distance(each, point) <= reach) [best, reach] = [row, distance(each, point)];
  });
  return best;
}

function trace(pen, view, points) {
  let last = null;
  for (const point of points) {
    const pixel = point && view.toPixel(point);
    if (pixel && last && distance(pixel, last) < 0.5) continue;
    if (pixel) pen[last ? "lineTo" : "moveTo"](...pixel);
    last = pixel;
  }
}

/** A line through the points, which breaks at each null. */
export function line(name, colour, points, width, dash = []) {
  const draw = (pen, view) => {
    Object.assign(pen, { strokeStyle: colour, lineWidth: width, lineJoin: "bevel" }).setLineDash(dash);
    trace(pen, view, points);
    pen.stroke();
  };
  return { name, colour, draw };
}

/** Dots of at least `pixels` across, which grow with the zoom to `metres`. A row with no colour is left out. */
function drawDots(pen, view, points, colourOf, pixels, metres = 0) {
  const size = Math.max(pixels, metres * view.scale);
  let last = { pixel: [Infinity, 0] };
  points.forEach((point, row) => {
    const colour = point && view.shows(point, size) && colourOf(row);
    if (!colour) return;
    const pixel = view.toPixel(point);
    if (colour === last.colour && distance(pixel, last.pixel) < size / 6) return;
    if (colour !== last.colour) pen.fillStyle = colour;
    pen.beginPath();
    pen.arc(...pixel, size / 2, 0, 2 * Math.PI);
    pen.fill();
    last = { colour, pixel };
  });
}

export function dots(name, colour, points, pixels, metres) {
  return { name, colour, draw: (pen, view) => drawDots(pen, view, points, () => colour, pixels, metres) };
}

export function crosses(name, colour, points) {
  const draw = (pen, view) => {
    Object.assign(pen, { strokeStyle: colour, lineWidth: 1.6 });
    for (const point of points) {
      if (!point || !view.shows(point)) continue;
      const [left, top] = view.toPixel(point);
      pen.beginPath();
      for (const rise of [4, -4]) {
        pen.moveTo(left - 4, top - rise);
        pen.lineTo(left + 4, top + rise);
      }
      pen.stroke();
    }
  };
  return { name, colour, draw };
}

/** Several layers under the first one's name. */
export function together(...layers) {
  return { ...layers[0], draw: (pen, view) => layers.forEach((layer) => paint(layer, pen, view)) };
}

/** Dots coloured by class, in the order of their rows: drawn class by class, the last class would hide the rest. */
export function classDots(classes, noun, points, pixels, metres) {
  const filled = classes.filter(({ rows }) => rows.length);
  const classOf = new Map(filled.flatMap((each) => each.rows.map((row) => [row, each])));
  const draw = (pen, view, hidden) => {
    const colourOf = (row) => !hidden.has(classOf.get(row)?.name) && classOf.get(row)?.colour;
    drawDots(pen, view, points, colourOf, pixels, metres);
  };
  if (coloursRepeat(filled)) return [{ name: `${count(filled.length, noun)}: point at one to name it`, colour: filled[0].colour, draw }];
  return [{ draw }, ...filled.map(({ name, colour }) => ({ name, colour }))];
}

/** Ellipses of {point, major, minor, azimuth}, in metres of the plane and degrees from north. */
export function ellipses(name, colour, shapes, opacity) {
  const draw = (pen, view) => {
    Object.assign(pen, { fillStyle: colour, strokeStyle: colour });
    for (const { point, major, minor, azimuth } of shapes) {
      pen.beginPath();
      pen.ellipse(...view.toPixel(point), minor * view.scale, major * view.scale, azimuth * RADIANS, 0, 2 * Math.PI);
      pen.globalAlpha = opacity;
      pen.fill();
      pen.globalAlpha = 2.5 * opacity;
      pen.stroke();
    }
  };
  return { name, colour: `${colour}55`, draw };
}

/** Outlines of x, y, x, y and so on, as one path, so that courtyards stay empty. */
function outlines(name, shapes, projection, stroke, fill) {
  const path = new Path2D();
  for (const shape of shapes) {
    for (let at = 0; at < shape.length; at += 2) path[at ? "lineTo" : "moveTo"](...projection.place(shape[at], shape[at + 1]));
  }
  const draw = (pen, view) => {
    pen.transform(view.scale, 0, 0, -view.scale, ...view.toPixel([0, 0]));
    Object.assign(pen, { fillStyle: fill, strokeStyle: stroke, lineWidth: 1 / view.scale });
    if (fill) pen.fill(path);
    pen.stroke(path);
  };
  return { name, colour: stroke, draw };
}

/** Wedges along their azimuths. Pointing at a place names every panel there. */
function panels(projection) {
  const placed = data.panels.map((panel) => ({ ...panel, point: projection.place(panel.x, panel.y) }));
  const draw = (pen, view) => {
    Object.assign(pen, { fillStyle: `${COLOUR.panel}73`, strokeStyle: COLOUR.panel });
    for (const { point, azimuth } of placed.filter((panel) => view.shows(panel.point, PANEL_PX))) {
      const pixel = view.toPixel(point);
      pen.beginPath();
      if (known(azimuth)) {
        pen.moveTo(...pixel);
        pen.arc(...pixel, PANEL_PX, (azimuth - 110) * RADIANS, (azimuth - 70) * RADIANS);
      } else pen.arc(...pixel, PANEL_PX / 3, 0, 2 * Math.PI);
      pen.closePath();
      pen.fill();
      pen.stroke();
    }
  };
  const describe = (point, reach) => placed.filter((panel) => distance(panel.point, point) <= 2 * reach).map(({ label }) => label);
  return { name: data.geographic ? "Panels" : "Stations", colour: COLOUR.panel, draw, describe };
}

/** The corners of the floor plan. In a site's own metres, the first view takes them in. */
export function siteCorners() {
  const walls = data.geographic ? [] : (data.walls ?? []);
  return walls.flatMap((wall) => wall.flatMap((x, at) => (at % 2 ? [] : [[x, wall[at + 1]]])));
}

/** Whatever the page has of buildings, walls and antennas: the layers to go `below` the data, and `above`. */
export function surroundings(projection) {
  const below = [];
  if (data.buildings?.length) below.push(outlines("Buildings", data.buildings, projection, "#c3cddb", "#dde3ecb3"));
  if (data.walls?.length) below.push(outlines("Floor plan", data.walls, projection, "#64748b"));
  return { below, above: data.panels?.length ? [panels(projection)] : [] };
}
