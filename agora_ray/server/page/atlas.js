/** The level's tiles, pieced together from the slice in each state, and the way between tiles and pixels. */

import { between, distance, minus, plus } from "./points.js";

/** @import { Point, State, Tile, World } from "./wire.js" */

const UNKNOWN = -1;
const SIGHT_STEP = 0.1; // Tiles.
const PLAIN_TILE = 80; // In the view's pixels: the width of a tile at which marks on the picture have their plain size.

export class Atlas {
  /** Rises whenever a tile changes. */
  version = 0;
  #stage = -1;
  #cells;
  #tiles;

  /** @param {World} world */
  constructor({ map, learned_rules }) {
    this.size = map.size;
    this.projection = map.projection;
    const [[a, b], [c, d]] = map.projection;
    /** How many times wider than tall the ground is drawn: 1 from straight above. */
    this.squash = (Math.abs(a) + Math.abs(c)) / (Math.abs(b) + Math.abs(d));
    /** How much larger those marks are, to suit bodies that are drawn larger. A learned game's tiles do not tell. */
    this.zoom = learned_rules ? 1 : Math.max((Math.abs(a) + Math.abs(c)) / PLAIN_TILE, 1);
    /** Whether the map's axes are the screen's. */
    this.upright = !(a * b || c * d);
    this.#tiles = map.tiles;
    this.#cells = new Int16Array(map.size ** 2).fill(UNKNOWN);
  }

  /** @param {State} state */
  take({ stage, map }) {
    if (stage !== this.#stage) this.#cells.fill(UNKNOWN);
    this.#stage = stage;
    if (!map) return;
    [...atob(map.tiles)].forEach((byte, index) => this.#set((map.start + index) % this.#cells.length, byte));
    if (!map.near) return;
    const [[x, y], bytes] = [map.near.corner, [...atob(map.near.tiles)]];
    const side = Math.sqrt(bytes.length);
    bytes.forEach((byte, index) => this.#set((y + Math.floor(index / side)) * this.size + x + (index % side), byte));
  }

  /** @type {(cell: number, byte: string) => void} */
  #set(cell, byte) {
    if (this.#cells[cell] !== byte.charCodeAt(0)) this.version++;
    this.#cells[cell] = byte.charCodeAt(0);
  }

  /**
   * The tile under a point, if it has come yet. The map's rim repeats for ever.
   * @param {Point} point
   * @returns {Tile | undefined}
   */
  at(point) {
    const [x, y] = point.map((along) => Math.min(Math.max(Math.floor(along), 0), this.size - 1));
    return this.#tiles[this.#cells[y * this.size + x]];
  }

  /** @type {(from: Point, to: Point) => boolean} Whether no obstacle would stop a shot between two places. */
  isOpen(from, to) {
    const length = distance(from, to);
    for (let along = SIGHT_STEP; along < length; along += SIGHT_STEP) {
      const point = between(from, to, along / length);
      const tile = this.at(point);
      if (tile?.tall && point.every((each) => Math.abs((each % 1) - 0.5) < tile.half)) return false;
    }
    return true;
  }

  /** @type {(step: Point) => Point} From tiles to the view's pixels. */
  project([x, y]) {
    const [[a, b], [c, d]] = this.projection;
    return [x * a + y * c, x * b + y * d];
  }

  /** @type {(step: Point) => Point} */
  unproject([x, y]) {
    const [[a, b], [c, d]] = this.projection;
    return [(x * d - y * c) / (a * d - b * c), (y * a - x * b) / (a * d - b * c)];
  }

  /** @type {(state: State, point: Point) => Point} Where a point on the ground is in a state's picture. */
  toView({ you }, point) {
    return plus(you.screen, this.project(minus(point, you.position)));
  }

  /** @type {(state: State, pixel: Point) => Point} */
  toGround({ you }, pixel) {
    return plus(you.position, this.unproject(minus(pixel, you.screen)));
  }
}
