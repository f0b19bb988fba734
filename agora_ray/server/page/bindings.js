/** What each key and button does. Keys go by position (`code`), so they hold on any layout. */

/** @import { Point } from "./wire.js" */

/** @type {Record<string, Point>} */
export const MOVES = {
  KeyW: [0, -1],
  KeyA: [-1, 0],
  KeyS: [0, 1],
  KeyD: [1, 0],
  ArrowUp: [0, -1],
  ArrowLeft: [-1, 0],
  ArrowDown: [0, 1],
  ArrowRight: [1, 0],
};

/** In the order of the world's buttons. */
export const KEYS = ["Space", "KeyQ", "KeyE", "KeyR", ...[..."1234567890"].map((n) => `Digit${n}`), "KeyZ", "KeyX"];

/**
 * Likewise, by their numbers in the standard gamepad. Triggers serve a thumb that is busy aiming.
 * @type {Record<number, string>[]}
 */
export const PAD_BUTTONS = [
  { 0: "A", 7: "RT" },
  { 2: "X", 6: "LT" },
  { 3: "Y", 5: "RB" },
  { 1: "B", 4: "LB" },
  { 10: "LS" },
  { 11: "RS" },
  { 8: "Back" },
  { 9: "Start" },
];

/** @type {Record<number, Point>} The cross. */
export const PAD_MOVES = { 12: [0, -1], 13: [0, 1], 14: [-1, 0], 15: [1, 0] };

/** By the menu's options. */
export const SHORTCUTS = { sound: "KeyM", fullscreen: "KeyF", hint: "KeyH", meters: "KeyP", blueprint: "KeyV" };
