/** Turns keyboard and mouse into `input` messages: one at once on each change, and repeats as a heartbeat. */

import { BUTTONS, MOVES } from "./bindings.js";

/** @import { Input, Point } from "./wire.js" */

const HEARTBEAT_MS = 100;
const AIM_MS = 33; // Mice report far more often than the server takes input.
const MOUSE_REST_MS = 2000;

export class Controls {
  /** @type {Set<string>} */
  #keys = new Set();
  #mouseButtons = 0;
  /** @type {Point | null} Where the mouse points, while it is in use. */
  #pointer = null;
  #pointedAt = -Infinity;
  /** @type {string[]} */
  #held = [];
  /** @type {Record<string, number>} */
  #presses = {};
  #sentAt = -Infinity;
  #aimChanged = false;
  #buttons;
  #origin;
  #send;

  /**
   * @param {object} options
   * @param {string[]} options.buttons The world's buttons.
   * @param {HTMLElement} options.surface Takes the clicks.
   * @param {() => Point | null} options.origin The character's place in the window.
   * @param {(input: Input) => void} options.send
   * @param {AbortSignal} options.signal Stops listening.
   */
  constructor({ buttons, surface, origin, send, signal }) {
    this.#buttons = buttons;
    this.#origin = origin;
    this.#send = send;
    addEventListener("keydown", (event) => this.#keyDown(event), { signal });
    addEventListener("keyup", (event) => this.#keyUp(event), { signal });
    addEventListener("mousemove", (event) => this.#mouseMove(event), { signal });
    addEventListener("mouseup", (event) => this.#setMouseButtons(this.#mouseButtons & event.buttons), { signal });
    addEventListener("blur", () => this.#release(), { signal });
    document.addEventListener("visibilitychange", () => this.#release(), { signal });
    surface.addEventListener("mousedown", (event) => this.#mouseDown(event), { signal });
    surface.addEventListener("contextmenu", (event) => onWidget(event) || event.preventDefault(), { signal });
    const timer = setInterval(() => this.beat(), AIM_MS);
    signal.addEventListener("abort", () => clearInterval(timer));
  }

  /** Sends if a message is due. Timers crawl in a hidden tab, so call this on each state too. */
  beat() {
    if (performance.now() - this.#sentAt >= (this.#aimChanged ? AIM_MS : HEARTBEAT_MS)) this.#flush();
  }

  /** @param {KeyboardEvent} event */
  #keyDown(event) {
    // macOS sends no keyup for keys let go while Command is down.
    if (event.metaKey) return this.#release();
    const bound = event.code in MOVES || BUTTONS.slice(0, this.#buttons.length).some(({ code }) => code === event.code);
    if (!bound || event.ctrlKey || event.altKey || (event.code === "Space" && onWidget(event))) return;
    event.preventDefault();
    if (this.#keys.has(event.code)) return;
    // Attacking from the keyboard with the mouse at rest means that the player has let go of the mouse.
    if (event.code === BUTTONS[0].code && performance.now() - this.#pointedAt > MOUSE_REST_MS) this.#pointer = null;
    this.#keys.add(event.code);
    this.#flush();
  }

  /** @param {KeyboardEvent} event */
  #keyUp(event) {
    if (this.#keys.delete(event.code)) this.#flush();
  }

  /** @param {MouseEvent} event */
  #mouseMove(event) {
    // Browsers also report a mouse at rest when the page changes under it.
    if (event.movementX || event.movementY) this.#point(event);
  }

  /** @param {MouseEvent} event */
  #mouseDown(event) {
    if (onWidget(event)) return;
    this.#point(event);
    this.#setMouseButtons(event.buttons);
  }

  /** @param {MouseEvent} event */
  #point(event) {
    this.#pointer = [event.clientX, event.clientY];
    this.#pointedAt = performance.now();
    this.#aimChanged = true;
  }

  /** @param {number} bits */
  #setMouseButtons(bits) {
    if (bits === this.#mouseButtons) return;
    this.#mouseButtons = bits;
    this.#flush();
  }

  #release() {
    this.#keys.clear();
    this.#mouseButtons = 0;
    this.#pointer = null;
    this.#flush();
  }

  #flush() {
    const held = this.#buttons.filter((_, index) => {
      const { code, mouse = 0 } = BUTTONS[index];
      return this.#keys.has(code) || this.#mouseButtons & mouse;
    });
    for (const button of held)
      if (!this.#held.includes(button)) this.#presses[button] = (this.#presses[button] ?? 0) + 1;
    this.#held = held;
    this.#sentAt = performance.now();
    this.#aimChanged = false;
    this.#send({ move: this.#move(), aim: this.#aim(), buttons: held, presses: this.#presses });
  }

  #move() {
    const steps = [...this.#keys].map((code) => MOVES[code] ?? [0, 0]);
    const along = (/** @type {number} */ axis) => Math.sign(steps.reduce((sum, step) => sum + step[axis], 0));
    return unit(along(0), along(1));
  }

  #aim() {
    const origin = this.#pointer && this.#origin();
    return origin && this.#pointer ? unit(this.#pointer[0] - origin[0], this.#pointer[1] - origin[1]) : undefined;
  }
}

/** @param {Event} event */
function onWidget({ target }) {
  return target instanceof Element && target.closest("button, input, #invitation") !== null;
}

/**
 * @param {number} x
 * @param {number} y
 * @returns {Point}
 */
function unit(x, y) {
  const length = Math.hypot(x, y) || 1;
  return [Math.round((1000 * x) / length) / 1000, Math.round((1000 * y) / length) / 1000];
}
