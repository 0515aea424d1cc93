// Things to draw on a chart. A series is {name, colour, draw(pen, x, y)}, where x and y turn values into pixels.
import { known } from "page/data.js";

/** A line, which breaks at each null. */
export function curve(name, colour, xs, ys, { width = 1, dash = [], steps = false } = {}) {
  const draw = (pen, x, y) => {
    Object.assign(pen, { strokeStyle: colour, lineWidth: width, lineJoin: "bevel", lineCap: "square" }).setLineDash(dash);
    ys.forEach((value, row) => {
      if (!known(value)) return;
      const joined = known(ys[row - 1]);
      if (!joined) pen.moveTo(x(xs[row]) - 0.1, y(value));
      if (joined && steps) pen.lineTo(x(xs[row]), y(ys[row - 1]));
      pen.lineTo(x(xs[row]), y(value));
    });
    pen.stroke();
  };
  return { name, colour, draw };
}

/** Boxes of [left, right, bottom, top], each perhaps with its own colour. None is less than a pixel wide. */
export function boxes(name, colour, list) {
  const draw = (pen, x, y) => {
    for (const [left, right, bottom, top, own] of list) {
      const [from, to] = [left, right].map((value) => Math.round(x(value)));
      pen.fillStyle = own ?? colour;
      pen.fillRect(from, y(top), Math.max(to - from, 1), y(bottom) - y(top));
    }
  };
  return { name, colour, draw };
}

export function scatter(name, colour, xs, ys) {
  const draw = (pen, x, y) => {
    Object.assign(pen, { fillStyle: colour, globalAlpha: 0.35 });
    xs.forEach((value, row) => known(value) && known(ys[row]) && pen.fillRect(x(value) - 1, y(ys[row]) - 1, 2.5, 2.5));
  };
  return { name, colour, draw };
}
