/** Walks to a place that was clicked, round whatever is in the way. */

import { between, distance, least, minus, plus, unit } from "./points.js";

/** @import { Atlas } from "./atlas.js" */
/** @import { Point, State } from "./wire.js" */

// In tiles.
const ARRIVED = 0.25;
const BERTH = 0.25; // Kept from obstacles when cutting a corner.
const PROGRESS = 0.15;

const PATIENCE_TICKS = 45; // Without progress.
const LOOK_AHEAD = 6; // Cells of the route.
/** @type {Point[]} */
const SIDES = [
  [1, 0],
  [0, 1],
  [-1, 0],
  [0, -1],
];

export class Walker {
  /** @type {Point | undefined} A direction on the screen. */
  move;
  /** @type {Point | undefined} On the ground. */
  destination;
  #within = ARRIVED;
  /** @type {State | undefined} */
  #state;
  /** @type {State | undefined} The latest that showed progress. */
  #milestone;
  #atlas;

  /** @param {Atlas} atlas */
  constructor(atlas) {
    this.#atlas = atlas;
  }

  /**
   * @param {Point} destination
   * @param {number} [within] How near is near enough.
   */
  goTo(destination, within = ARRIVED) {
    [this.destination, this.#within, this.#milestone] = [destination, within, this.#state];
    this.#steer();
  }

  stop() {
    this.move = this.destination = undefined;
  }

  /** @param {State} state */
  take(state) {
    if (state.stage !== this.#state?.stage) this.stop();
    this.#state = state;
    if (!this.#milestone || distance(state.you.position, this.#milestone.you.position) > PROGRESS)
      this.#milestone = state;
    if (state.tick - this.#milestone.tick > PATIENCE_TICKS) this.stop();
    this.#steer();
  }

  #steer() {
    if (!this.destination || !this.#state?.you.alive) return this.stop();
    const here = this.#state.you.position;
    const route = findRoute(this.#atlas, here, this.destination);
    if (distance(here, route[route.length - 1]) < this.#within) return this.stop();
    const next = route.slice(0, LOOK_AHEAD).findLast((point) => isClear(this.#atlas, here, point)) ?? route[0];
    this.move = unit(this.#atlas.project(minus(next, here)));
  }
}

/**
 * The middles of the cells on the shortest way. It ends at `to`, or as near as can be reached.
 * @param {Atlas} atlas
 * @param {Point} from
 * @param {Point} to
 */
function findRoute(atlas, from, to) {
  const keyOf = (/** @type {Point} */ [x, y]) => Math.floor(y) * atlas.size + Math.floor(x);
  /** @typedef {{point: Point, before?: Step}} Step */
  /** @type {Step} */
  const start = { point: [Math.floor(from[0]) + 0.5, Math.floor(from[1]) + 0.5] };
  const reached = new Map([[keyOf(from), start]]);
  for (const before of reached.values()) {
    if (keyOf(before.point) === keyOf(to) && distance(before.point, to) < 1) break;
    for (const point of SIDES.map((side) => plus(before.point, side))) {
      const open = point.every((along) => along > 0 && along < atlas.size) && !atlas.at(point)?.half;
      if (open && !reached.has(keyOf(point))) reached.set(keyOf(point), { point, before });
    }
  }
  const end = least([...reached.values()], ({ point }) => distance(point, to)) ?? start;
  const route = [minus(end.point, to).every((apart) => Math.abs(apart) <= 0.5) ? to : end.point];
  for (let step = end.before; step?.before; step = step.before) route.unshift(step.point);
  return route;
}

/**
 * @param {Atlas} atlas
 * @param {Point} from
 * @param {Point} to
 */
function isClear(atlas, from, to) {
  const length = distance(from, to);
  for (let along = BERTH; along < length; along += BERTH) {
    const [x, y] = between(from, to, along / length);
    for (const column of [x - BERTH, x + BERTH].map(Math.floor)) {
      for (const row of [y - BERTH, y + BERTH].map(Math.floor)) {
        const half = atlas.at([column, row])?.half;
        if (half && Math.max(Math.abs(x - column - 0.5), Math.abs(y - row - 0.5)) < half + BERTH) return false;
      }
    }
  }
  return true;
}
