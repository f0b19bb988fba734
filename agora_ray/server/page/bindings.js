/** Which keys and mouse buttons do what. Keys go by position (`code`), so they hold on any layout. */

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

/**
 * In the order of the world's buttons. `mouse` is a bit of `MouseEvent.buttons`.
 * @type {{code: string, key: string, mouse?: number, click?: string}[]}
 */
export const BUTTONS = [
  { code: "Space", key: "Space", mouse: 1, click: "Left click" },
  { code: "KeyQ", key: "Q", mouse: 2, click: "Right click" },
  ...["E", "R", "F"].map((key) => ({ code: `Key${key}`, key })),
  ...["1", "2", "3"].map((key) => ({ code: `Digit${key}`, key })),
];
