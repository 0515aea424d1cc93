// The street map. No tile is asked for until its button is pressed.
import { data } from "page/data.js";
import { add, byId } from "page/dom.js";

const TILE_PX = 256;
const DEEPEST_ZOOM = 19;
const SETTLE_MS = 150; // a moving view asks for nothing, which spares the server

export class Streets {
  #tiles = new Map();
  #timer;
  #on = false;

  constructor(view) {
    const { url, credit, credit_url: creditUrl } = data.streetMap;
    const host = new URL(url).host;
    this.view = view;
    byId("credit").textContent = credit || `Tiles from ${host}`;
    if (creditUrl.startsWith("https://")) byId("credit").href = creditUrl;
    byId("street-fault").textContent =
      `Some tiles did not come from ${host}. Check the network. Some servers refuse a page that is opened as a file: ` +
      "open it through a web server, or name another tile server with --tiles.";
    byId("streets").title = `Asks ${host} for the tiles of the area shown`;
    byId("streets").hidden = !data.geographic;
    byId("streets").onclick = () => this.#toggle();
  }

  /** Follow the view. `world` is the projection's. */
  update(world = this.world) {
    this.world = world;
    if (!this.#on) return;
    this.#tiles.forEach((tile) => this.#place(tile));
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#load(), SETTLE_MS);
  }

  #toggle() {
    this.#on = !this.#on;
    byId("streets").setAttribute("aria-pressed", this.#on);
    byId("credit").hidden = !this.#on;
    byId("street-fault").hidden = true;
    this.#load();
  }

  #load() {
    const wanted = new Map(this.#on ? this.#inView().map((tile) => [`${tile.z}/${tile.x}/${tile.y}`, tile]) : []);
    for (const [key, tile] of this.#tiles) {
      if (wanted.has(key)) continue;
      tile.image.remove();
      this.#tiles.delete(key);
    }
    for (const [key, tile] of wanted) if (!this.#tiles.has(key)) this.#tiles.set(key, this.#fetch(tile));
  }

  #inView() {
    const { view, world } = this;
    const z = Math.max(0, Math.min(Math.round(Math.log2((world.size * view.scale) / TILE_PX)), DEEPEST_ZOOM));
    const index = ([x, y]) => [x - world.left, world.top - y].map((metres) => Math.floor((metres / world.size) * 2 ** z));
    const [[west, north], [east, south]] = [[0, 0], [view.width, view.height]].map((pixel) => index(view.toPoint(pixel)));
    const tiles = [];
    for (let y = Math.max(north, 0); y <= Math.min(south, 2 ** z - 1); y++) {
      for (let x = west; x <= Math.min(east, west + 2 ** z); x++) tiles.push({ z, x, y });
    }
    return tiles;
  }

  #fetch(tile) {
    const around = 2 ** tile.z;
    const numbers = { ...tile, x: ((tile.x % around) + around) % around };
    const src = data.streetMap.url.replace(/\{([zxy])\}/g, (_, name) => numbers[name]);
    const onerror = () => (byId("street-fault").hidden = !this.#on);
    tile.image = add(byId("street-tiles"), "img", { alt: "", onerror, src });
    this.#place(tile);
    return tile;
  }

  /** On whole pixels, so that no seam shows. */
  #place({ z, x, y, image }) {
    const { size, left, top } = this.world;
    const corner = (step) => this.view.toPixel([left + ((x + step) * size) / 2 ** z, top - ((y + step) * size) / 2 ** z]);
    const [[fromX, fromY], [toX, toY]] = [0, 1].map((step) => corner(step).map(Math.round));
    Object.assign(image.style, { left: `${fromX}px`, top: `${fromY}px`, width: `${toX - fromX}px`, height: `${toY - fromY}px` });
  }
}
