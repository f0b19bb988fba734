/** Walks to a place that was clicked, round whatever is in the way. */

import { between, distance, least, minus, plus, unit } from "./points.js";

/** @import { Atlas } from "./atlas.js" */
/** @import { Point, State, World } from "./wire.js" */

// In tiles.
const ARRIVED = 0.25;
const BERTH = 0.25; // Kept from obstacles when cutting a corner.
const PROGRESS = 0.15;
const SEARCHED = 34; // A route is found anew for each state, so not over the whole of a large map.

const PATIENCE = 1.5; // Seconds without progress, beyond a step's own time.
const LOOK_AHEAD = 6; // Cells of the route.
/** @type {Point[]} */
const SIDES = [
  [1, 0],
  [0, 1],
  [-1, 0],
  [0, -1],
];

export class Walker {
  /** @type {Point | undefined} On the ground. */
  destination;
  /** The `seq` of the last move that was sent. On a grid, the next waits for a state that has it. */
  awaited = 0;
  /** @type {Point | undefined} A direction on the screen. */
  #move;
  #within = ARRIVED;
  /** Tiles covered in the last tick. */
  #pace = 0;
  /** @type {State | undefined} */
  #state;
  /** @type {State | undefined} The latest that showed progress. */
  #milestone;
  #world;
  #atlas;

  /**
   * @param {World} world
   * @param {Atlas} atlas
   */
  constructor(world, atlas) {
    this.#world = world;
    this.#atlas = atlas;
  }

  /** On a grid each step is a tap, since a move that is held until its step shows would overshoot. */
  read() {
    const move = this.#move;
    if (this.#world.map.grid) this.#move = undefined;
    return move;
  }

  /**
   * @param {Point} destination
   * @param {number} [within] How near is near enough.
   */
  goTo(destination, within = ARRIVED) {
    [this.#within, this.#milestone] = [within, this.#state];
    this.destination = this.#world.map.grid ? middleOf(destination) : destination;
    this.#steer();
  }

  stop() {
    this.#move = this.destination = undefined;
  }

  /** @param {State} state */
  take(state) {
    if (state.stage !== this.#state?.stage) this.stop();
    const before = this.#state ?? state;
    this.#pace = distance(state.you.position, before.you.position) / Math.max(state.tick - before.tick, 1);
    this.#state = state;
    if (!this.#milestone || distance(state.you.position, this.#milestone.you.position) > PROGRESS)
      this.#milestone = state;
    const { tick_rate, step_ticks } = this.#world;
    if (state.tick - this.#milestone.tick > PATIENCE * tick_rate + step_ticks) this.stop();
    this.#steer();
  }

  #steer() {
    if (!this.destination || !this.#state?.you.alive) return this.stop();
    const here = this.#state.you.position;
    const route = findRoute(this.#atlas, here, this.destination);
    if (this.#world.map.grid) return this.#step(this.#state, route[0], this.destination);
    // A body that is seen only every other tick could pass over a smaller mark, back and forth.
    if (distance(here, route[route.length - 1]) < Math.max(this.#within, this.#pace)) return this.stop();
    const next = route.slice(0, LOOK_AHEAD).findLast((point) => isClear(this.#atlas, here, point)) ?? route[0];
    this.#move = unit(this.#atlas.project(minus(next, here)));
  }

  /** @type {(state: State, next: Point, destination: Point) => void} */
  #step(state, next, destination) {
    if (state.ack < this.awaited) return;
    const here = state.you.position;
    const [left, arrived] = [distance(here, destination), distance(here, next) < ARRIVED];
    if (left < this.#within || (arrived && left > 1 + ARRIVED)) return this.stop();
    // A last step against an obstacle that was clicked turns the body to face it.
    this.#move = unit(this.#atlas.project(minus(arrived ? destination : next, here)));
    if (arrived) this.destination = undefined;
  }
}

/** @type {(point: Point) => Point} Of its tile. */
function middleOf([x, y]) {
  return [Math.floor(x) + 0.5, Math.floor(y) + 0.5];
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
  const start = { point: middleOf(from) };
  const isNear = (/** @type {Point} */ point) => distance(point, from) < SEARCHED;
  const reached = new Map([[keyOf(from), start]]);
  for (const before of reached.values()) {
    if (keyOf(before.point) === keyOf(to) && distance(before.point, to) < 1) break;
    for (const point of SIDES.map((side) => plus(before.point, side))) {
      const open = point.every((along) => along > 0 && along < atlas.size) && isNear(point) && !atlas.at(point)?.half;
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
