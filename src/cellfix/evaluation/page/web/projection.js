// From the files' coordinates to the map's plane, which is in metres with y to the north.
import { known } from "page/data.js";

const EARTH_RADIUS_M = 6378137;
const RADIANS = Math.PI / 180;
const LAST_LATITUDE = 89.9999;

const clamped = (lat) => Math.max(-LAST_LATITUDE, Math.min(lat, LAST_LATITUDE)) * RADIANS;
const mercator = (lat) => Math.asinh(Math.tan(clamped(lat)));
const wrapped = (degrees) => degrees - 360 * Math.round(degrees / 360);

/** A site's own metres. */
export const SITE = { place: (x, y) => [x, y], stretch: () => 1, text: (x, y) => `${x.toFixed(2)}, ${y.toFixed(2)}` };

/** Web Mercator, as street tiles are, scaled to be true at the origin. */
export function mercatorAbout(lon, lat) {
  const radius = EARTH_RADIUS_M * Math.cos(clamped(lat));
  const north = mercator(lat);
  const worldSize = 2 * Math.PI * radius;
  return {
    place: (x, y) => [radius * wrapped(x - lon) * RADIANS, radius * (mercator(y) - north)],
    /** Metres of the plane per metre of ground, at a point of the plane. */
    stretch: ([, y]) => (radius / EARTH_RADIUS_M) * Math.cosh(y / radius + north),
    text: (x, y) => `${y.toFixed(6)}, ${x.toFixed(6)}`,
    /** The square that tiles divide. */
    world: { size: worldSize, left: -worldSize * (0.5 + lon / 360), top: radius * (Math.PI - north) },
  };
}

/** One that suits these positions. */
export function projectionFor(geographic, xs = [], ys = []) {
  if (!geographic) return SITE;
  const rows = [...xs.keys()].filter((row) => known(xs[row]));
  const middle = rows[rows.length >> 1];
  return mercatorAbout(xs[middle] ?? 0, ys[middle] ?? 0);
}

/** A point for each row, or null. */
export function placeAll(projection, xs = [], ys = []) {
  return xs.map((x, row) => (known(x) && known(ys[row]) ? projection.place(x, ys[row]) : null));
}
