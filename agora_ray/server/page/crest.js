/** The badge that stands for a class in the lobby and the party list. */

import { make } from "./dom.js";

/** @import { World } from "./wire.js" */

const HUES = [212, 138, 278, 24, 338, 178];

/**
 * @param {World} world
 * @param {string} kind
 */
export function hueOf(world, kind) {
  return String(HUES.at(world.kinds.findIndex(({ name }) => name === kind) % HUES.length));
}

/**
 * @param {World} world
 * @param {string} kind
 */
export function crest(world, kind) {
  const badge = make("span", "crest", make("span", "", [...kind][0].toUpperCase()));
  badge.style.setProperty("--hue", hueOf(world, kind));
  badge.ariaHidden = "true";
  return badge;
}
