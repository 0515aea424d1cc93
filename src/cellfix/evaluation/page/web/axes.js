// The axes of charts. An axis is {range, ticks(pixels), text(value)}, and perhaps a `title` and a `warp`.
import { clock, stamp } from "page/format.js";

const MINUTE = 60;
const DAY = 86400;
const TIME_STEPS = [0.02, 0.1, 0.5, 1, 2, 5, 10, 30, ...[1, 2, 5, 10, 30, 60, 120, 180, 360, 720].map((minutes) => minutes * MINUTE)];

/** The longest of 1, 2 and 5 times a power of ten that is no more than `length`. */
export function roundLength(length) {
  const decade = 10 ** Math.floor(Math.log10(length));
  return decade * ([5, 2].find((step) => step * decade <= length) ?? 1);
}

export function multiples(step, low, high) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.max(Math.floor(high / step) - first + 1, 0) }, (_, index) => (first + index) * step);
}

export const withUnit = (unit) => (value) => `${(Number(value.toFixed(3)) || 0).toLocaleString("en").replace("-", "−")}${unit}`;

/** `gap` is the most pixels between two ticks. */
export function linear(low, high, text = withUnit(""), { gap = 70, leastStep = 0, ...more } = {}) {
  const ticks = (pixels) => multiples(Math.max(roundLength(((high - low) * gap) / pixels), leastStep), low, high);
  return { range: [low, high], ticks, text, ...more };
}

export function logarithmic(low, high, text, title) {
  const ticks = () => multiples(1, Math.log10(low), Math.log10(high)).map((power) => 10 ** power);
  return { range: [low, high], ticks, text, title, warp: Math.log10 };
}

/** Unix seconds, as UTC. */
export function timeAxis(low, high) {
  const ticks = (pixels) => {
    const least = ((high - low) * 75) / pixels;
    return multiples(TIME_STEPS.find((step) => step >= least) ?? DAY * Math.ceil(least / DAY), low, high);
  };
  const span = high - low;
  const text = (time) => (time % DAY === 0 ? stamp(time).slice(5, 10) : span < 8 ? stamp(time).slice(11, 22) : clock(time).slice(0, span < 900 ? 8 : 5));
  return { range: [low, high], ticks, text, title: `UTC, from ${stamp(low).slice(0, 10)}` };
}

/** Between an axis's values and the pixels from `start` to `end`. Only an axis with no warp has `value`. */
export function scaleOf({ range, warp = (value) => value }, start, end) {
  const [low, high] = range.map(warp);
  const pixel = (value) => start + ((warp(value) - low) / (high - low)) * (end - start);
  return Object.assign(pixel, { value: (at) => low + ((at - start) / (end - start)) * (high - low) });
}
