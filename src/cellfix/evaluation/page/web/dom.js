// Text enters the page only through textContent, so a user's names never become markup.
export const TAP_PX = 6; // a pointer that moves less has not dragged

export const byId = (id) => document.getElementById(id);

export function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

/** Reveal the card around an element, under a heading. */
export function showCard(id, heading) {
  byId(`${id}-card`).hidden = false;
  byId(`${id}-card`).querySelector("h2").textContent = heading;
}

export function fillMenu(menu, labels) {
  menu.replaceChildren(...labels.map((label) => new Option(label, label)));
}

/** The first row is the header. A cell is text or an element. */
export function fillTable(table, rows) {
  table.replaceChildren();
  rows.forEach((cells, index) => {
    const row = table.insertRow();
    for (const cell of cells) add(row, index ? "td" : "th").append(cell);
  });
}

/** Groups of {heading, items, note}. An item is {text, colour, go}, and becomes a button. */
export function fillEvents(groups) {
  const list = byId("events");
  const focused = [...list.children].indexOf(document.activeElement);
  list.replaceChildren();
  for (const { heading, items = [], note } of groups.filter((group) => group.items?.length || group.note)) {
    add(list, "h2", { textContent: heading });
    for (const { text, colour, go } of items) {
      add(list, "button", { type: "button", textContent: text, onclick: go }).style.setProperty("--colour", colour);
    }
    if (note) add(list, "p", { textContent: note });
  }
  byId("events-card").hidden = !list.children.length;
  list.children[focused]?.focus();
}

/** Resolves once the browser has drawn a frame. */
export const nextPaint = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));

export function pixelIn(element, event) {
  const box = element.getBoundingClientRect();
  return [event.clientX - box.left, event.clientY - box.top];
}

/** A click or touch that did not drag. */
export function onTap(element, listener) {
  let pressed = null;
  element.addEventListener("pointerdown", (event) => (pressed = event.isPrimary && !event.button ? event : null));
  addEventListener("pointercancel", () => (pressed = null));
  addEventListener("pointerup", (event) => {
    const still = pressed && Math.hypot(event.clientX - pressed.clientX, event.clientY - pressed.clientY) < TAP_PX;
    if (still) listener(pixelIn(element, pressed));
    pressed = null;
  });
}
