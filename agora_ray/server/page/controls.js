/** Joins every device into `input` messages: one at once for a press, and repeats as a heartbeat. */

import { Gamepads } from "./gamepad.js";
import { Keyboard } from "./keyboard.js";
import { kindOf } from "./kinds.js";
import { Mouse } from "./mouse.js";
import { distance, least, minus, unit } from "./points.js";
import { Touch } from "./touch.js";
import { Walker } from "./walker.js";

/** @import { Atlas } from "./atlas.js" */
/** @import { GameScreen } from "./screen.js" */
/** @import { Input, Point, State, World } from "./wire.js" */

/**
 * @typedef {{move?: Point, aim?: Point, held: number[]}} Intent One device's. `held` counts in the world's buttons.
 *
 * @typedef {object} Wiring
 * @property {World} world
 * @property {GameScreen} screen
 * @property {Atlas} atlas
 * @property {() => void} onChange
 * @property {AbortSignal} signal Stops listening.
 */

const POLL_MS = 17;
const DRIFT_MS = 33; // Mice and sticks change far more often than the server takes input.
const HEARTBEAT_MS = 100;
const FOLLOW_THROUGH_MS = 400; // A blow goes where the aim is when it lands, which is after a tap has ended.
// In tiles, by which a foe counts as further or nearer for the automatic aim.
const [HIDDEN, ATTACKER, BESIDE] = [100, 20, 1.2];

export class Controls {
  /** @type {Input} */
  #sent = { move: [0, 0], buttons: [], presses: {} };
  #sentAt = -Infinity;
  #struckAt = -Infinity;
  /** @type {Point | undefined} As of the last moment that a button was held. */
  #struckAim;
  /** @type {State | undefined} The newest, which is ahead of the picture. */
  #state;
  #world;
  #atlas;
  #send;
  #mouse;
  #touch;
  #others;

  /** @param {Omit<Wiring, "onChange"> & {send: (input: Input) => number}} options */
  constructor({ send, ...rest }) {
    const wiring = { ...rest, onChange: () => this.#update(true) };
    const { world, atlas, signal } = wiring;
    this.#world = world;
    this.#atlas = atlas;
    this.#send = send;
    this.walker = new Walker(world, atlas);
    this.#mouse = new Mouse(wiring, this.walker);
    this.#touch = new Touch(wiring);
    this.#others = [new Keyboard(wiring), this.#touch, new Gamepads(wiring)];
    addEventListener("blur", () => this.#release(), { signal });
    document.addEventListener("visibilitychange", () => document.hidden && this.#release(), { signal });
    const timer = setInterval(() => this.#update(), POLL_MS);
    signal.addEventListener("abort", () => clearInterval(timer));
  }

  /** @param {State} state Also keeps the heartbeat going in a hidden tab, where timers crawl. */
  take(state) {
    this.#state = state;
    this.walker.take(state);
    this.#mouse.lead();
    this.#update();
  }

  /** The direction that a button is being dragged in, if any is. */
  get dragged() {
    return this.#touch.aim;
  }

  #release() {
    for (const source of [this.#mouse, ...this.#others]) source.release();
    this.walker.stop();
    this.#update(true);
  }

  /** @param {boolean} [urgent] */
  #update(urgent = false) {
    const [input, last, now] = [this.#compose(), this.#sent, performance.now()];
    const differs = (/** @type {keyof Input} */ key) => String(input[key]) !== String(last[key]);
    const pressed = differs("buttons") || (this.#world.map.grid && differs("move"));
    const due = urgent || pressed ? 0 : differs("move") || differs("aim") ? DRIFT_MS : HEARTBEAT_MS;
    if (now - this.#sentAt < due) return;
    [this.#sent, this.#sentAt] = [input, now];
    const seq = this.#send(input);
    if (input.move.some(Boolean)) this.walker.awaited = seq;
  }

  /** @returns {Input} */
  #compose() {
    const { directions, aims } = kindOf(this.#world, this.#state?.you.kind);
    const others = this.#others.map((source) => source.read(directions === 4 && this.#atlas.upright, aims));
    const steered = others.find(({ move }) => move)?.move;
    if (steered) {
      this.walker.stop();
      this.#mouse.yieldSteering();
    }
    if (others.some(({ held }) => held.length)) this.#mouse.yieldAim();

    const intents = [...others, this.#mouse.read()];
    const buttons = this.#world.buttons.filter((_, index) => intents.some(({ held }) => held.includes(index)));
    const presses = { ...this.#sent.presses };
    for (const button of buttons)
      if (!this.#sent.buttons.includes(button)) presses[button] = (presses[button] ?? 0) + 1;

    const pointed = intents.find(({ aim }) => aim)?.aim;
    if (buttons.length) [this.#struckAt, this.#struckAim] = [performance.now(), pointed ?? this.#atBestFoe()];
    const aim = pointed ?? (performance.now() - this.#struckAt < FOLLOW_THROUGH_MS ? this.#struckAim : undefined);
    const move = steered ? this.#snapped(steered, directions) : this.walker.read();
    return { move: rounded(move ?? [0, 0]), aim: aims && aim ? rounded(aim) : undefined, buttons, presses };
  }

  /**
   * As the server would, so that a stick which wavers is not taken for a new press.
   * @param {Point} move
   * @param {number} directions
   */
  #snapped(move, directions) {
    if (!directions) return move;
    const [[x, y], sector] = [this.#atlas.unproject(move), (2 * Math.PI) / directions];
    const angle = Math.round(Math.atan2(y, x) / sector) * sector;
    return unit(this.#atlas.project([Math.cos(angle), Math.sin(angle)]));
  }

  /** The nearest, but those within arm's length come first, then those who have just struck, and last those behind walls. */
  #atBestFoe() {
    // Where the rules are learned, what is not friendly may as well be a coin or a ball.
    if (!this.#state || this.#world.learned_rules) return undefined;
    const [state, { you, entities, events }] = [this.#state, this.#state];
    const foes = entities.filter(({ friendly }) => !friendly);
    const best = least(foes, ({ slot, screen }) => {
      const place = this.#atlas.toGround(state, screen);
      const apart = distance(place, you.position);
      if (!this.#atlas.isOpen(you.position, place)) return apart + HIDDEN;
      const struck = events.some((event) => event.type === "hit" && event.slot === you.seat && event.by === slot);
      return apart - ATTACKER * (Number(struck) + 2 * Number(apart < BESIDE));
    });
    return best && unit(minus(best.screen, you.screen));
  }
}

/** @type {(point: Point) => Point} */
function rounded([x, y]) {
  return [Math.round(1000 * x) / 1000, Math.round(1000 * y) / 1000];
}
