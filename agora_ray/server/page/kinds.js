/** What a player's kind can do, as the world describes it. */

/** @import { Kind, World } from "./wire.js" */

/**
 * @param {World} world
 * @param {string | undefined} name
 * @returns {Kind}
 */
export function kindOf(world, name) {
  return world.kinds.find((kind) => kind.name === name) ?? world.kinds[0];
}

/**
 * Whether a click can lead it to a place. A tank would have to be turned by states that come late, and two steps an
 * update would miss every other tile of a grid. Where the rules are learned, nothing says that a move leads that way.
 * @param {World} world
 * @param {Kind} kind
 */
export function canBeLed(world, kind) {
  return !world.learned_rules && !kind.tank && !(world.map.grid && world.step_ticks === 1);
}

/** @param {Kind} kind */
export function hasHealthBar(kind) {
  return kind.has_health && kind.health !== 1;
}
