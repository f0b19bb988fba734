/** Arithmetic on pairs. */

/** @import { Point } from "./wire.js" */

/** @type {(a: Point, b: Point) => Point} */
export const plus = (a, b) => [a[0] + b[0], a[1] + b[1]];

/** @type {(a: Point, b: Point) => Point} */
export const minus = (a, b) => [a[0] - b[0], a[1] - b[1]];

/** @type {(a: Point, factor: number) => Point} */
export const times = (a, factor) => [a[0] * factor, a[1] * factor];

/** @type {(a: Point, b: Point, share: number) => Point} */
export const between = (a, b, share) => plus(a, times(minus(b, a), share));

/** @type {(a: Point, b: Point) => number} */
export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

/** @type {(a: Point) => Point} Of length 1, or 0 if it has no direction. */
export const unit = (a) => times(a, 1 / (Math.hypot(...a) || 1));

/**
 * What a stick means: nothing near its middle, and from there up to length 1.
 * @param {Point} offset
 * @param {number} slack
 * @param {number} full
 */
export function tilt(offset, slack, full) {
  const length = Math.hypot(...offset);
  return length > slack ? times(unit(offset), Math.min(length / full, 1)) : undefined;
}

/**
 * @template T
 * @param {T[]} things
 * @param {(thing: T) => number} measure
 * @returns {T | undefined}
 */
export function least(things, measure) {
  const measures = things.map(measure);
  return things[measures.indexOf(Math.min(...measures))];
}
