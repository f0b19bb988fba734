/** Recent states by RTP timestamp. They arrive before their frames, and overlays must wait for those. */

import { between, distance } from "./points.js";

/** @import { Entity, State, World } from "./wire.js" */

const KEPT = 45;
const JUMP = 40; // In the view's pixels, at a zoom of 1. A body that moved further in one update did not walk there.

export class Timeline {
  /** @type {State[]} Oldest first. */
  #states = [];
  #stepwise;
  #jump;

  /**
   * @param {World} world
   * @param {number} [zoom] The atlas's.
   */
  constructor(world, zoom = 1) {
    this.#jump = JUMP * zoom;
    this.#stepwise = world.step_ticks > 1;
  }

  /**
   * @param {State} state
   * @returns {boolean} False if it came late, as it may on an unordered channel.
   */
  add(state) {
    const newest = this.#states.at(-1);
    if (newest && ahead(state.rtp, newest.rtp) < 0) return false;
    if (this.#states.push(state) > KEPT) this.#states.shift();
    return true;
  }

  /**
   * The state that a frame shows. An update's first frame has none of its own, and gets bodies placed in between.
   * @param {number | undefined} rtp The frame's timestamp. Where a browser does not tell, the newest state serves.
   * @returns {State | undefined}
   */
  at(rtp) {
    if (rtp === undefined) return this.#states.at(-1);
    const index = this.#states.findIndex((state) => ahead(state.rtp, rtp) >= 0);
    if (index <= 0 || this.#stepwise) return this.#states.at(index);
    const [before, after] = this.#states.slice(index - 1);
    const back = ahead(after.rtp, rtp) / ahead(after.rtp, before.rtp);
    const [here, there] = [after.you, before.you];
    const [position, screen] = [between(here.position, there.position, back), between(here.screen, there.screen, back)];
    const you = distance(here.position, there.position) < 1 ? { ...here, position, screen } : here;
    return { ...after, you, entities: after.entities.map((entity) => rewound(entity, before, back, this.#jump)) };
  }
}

/**
 * How far one timestamp is past another, on a clock that wraps at 32 bits.
 * @param {number} later
 * @param {number} earlier
 */
function ahead(later, earlier) {
  return (later - earlier) | 0;
}

/**
 * @param {Entity} entity
 * @param {State} before
 * @param {number} share Of the way back to where it was.
 * @param {number} jump
 * @returns {Entity}
 */
function rewound(entity, before, share, jump) {
  const old = before.entities.find(({ id }) => id === entity.id)?.screen ?? entity.screen;
  return distance(old, entity.screen) > jump ? entity : { ...entity, screen: between(entity.screen, old, share) };
}
