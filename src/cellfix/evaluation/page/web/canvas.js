// What the map and the charts share: a sharp canvas, a legend that hides things, and a tip beside the pointer.
import { add } from "page/dom.js";

/** The canvas's pen: cleared, and in CSS pixels at the screen's full resolution. */
export function freshPen(canvas, width, height) {
  const size = { width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio) };
  if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
  const pen = canvas.getContext("2d");
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width + 1, height + 1);
  return Object.assign(pen, { font: "11px system-ui, sans-serif", fillStyle: "#334155", strokeStyle: "#334155" });
}

/** Draw a layer or a series, and leave the pen as it was. */
export function paint(drawable, pen, ...where) {
  pen.save();
  pen.beginPath();
  drawable.draw?.(pen, ...where);
  pen.restore();
}

/** A box to tick for each drawable that has a name. The names of those not ticked are kept in the set `hidden`. */
export function fillLegend(legend, drawables, hidden, onChange) {
  legend.replaceChildren();
  for (const { name, colour } of drawables.filter((each) => each.name)) {
    const label = add(legend, "label");
    const box = add(label, "input", { type: "checkbox", checked: !hidden.has(name) });
    box.style.setProperty("--colour", colour);
    box.onchange = () => {
      hidden[box.checked ? "delete" : "add"](name);
      onChange();
    };
    label.append(name);
  }
}

/** Beside a pixel of the tip's parent, and inside that. With no text it is hidden. */
export function showTip(tip, text, [left, top]) {
  Object.assign(tip, { hidden: !text, textContent: text });
  const within = (start, size, room) => `${Math.max(0, Math.min(start + 14, room - size))}px`;
  tip.style.left = within(left, tip.offsetWidth, tip.parentElement.clientWidth);
  tip.style.top = within(top, tip.offsetHeight, tip.parentElement.clientHeight);
}
