/** The mouse aims. Its left button walks to the ground or strikes a foe, and its right uses the first ability. */

import { byId, onWidget } from "./dom.js";
import { canBeLed, kindOf } from "./kinds.js";
import { distance, least, minus, unit } from "./points.js";

/** @import { Intent, Wiring } from "./controls.js" */
/** @import { Walker } from "./walker.js" */
/** @import { Entity, Point, State } from "./wire.js" */

const [LEFT, RIGHT] = [1, 2];
const REST_MS = 2000; // After this, a mouse that has not moved is taken to have been let go.
const STEERING_MS = 2000; // Someone who has just moved by other means wants a click to strike, wherever it points.
const ARMS_LENGTH = 0.8; // Tiles.
const SLACK = 0.3; // Tiles beyond where it would stop, from which a blow lands too.
const CHASE_MS = 10_000; // After this, a foe that was clicked is taken to be out of reach.

export class Mouse {
  /** @type {Point | null} In the window, while the mouse is in use. */
  #pointer = null;
  #pointedAt = -Infinity;
  #steeredAt = -Infinity;
  #buttons = 0;
  /**
   * What the left button is doing, and to whom, by id. A chase goes on after the click, until it has struck once.
   * @type {{walk: boolean, foe?: number, began: number, struck?: boolean} | null}
   */
  #deed = null;
  #wiring;
  #walker;

  /**
   * @param {Wiring} wiring
   * @param {Walker} walker
   */
  constructor(wiring, walker) {
    this.#wiring = wiring;
    this.#walker = walker;
    const { signal } = wiring;
    // Pointer events, since a touch also makes mouse events. A second button comes as a move.
    for (const type of /** @type {const} */ (["pointerdown", "pointermove", "pointerup"]))
      addEventListener(type, (event) => event.pointerType === "mouse" && this.#take(event), { signal });
    byId("game").addEventListener("contextmenu", (event) => onWidget(event) || event.preventDefault(), { signal });
  }

  /** @returns {Intent} */
  read() {
    const [{ screen }, deed] = [this.#wiring, this.#deed];
    const foe = screen.shown && this.#foe(screen.shown);
    const strikes = deed && !deed.walk && !(foe && this.#chases && !this.#reaches(screen.shown, foe));
    const held = [strikes ? [0] : [], this.#buttons & RIGHT ? [1] : []].flat();
    if (strikes) deed.struck = true;
    if (deed?.struck && !(this.#buttons & LEFT)) this.#deed = null;
    if (foe) return { held, aim: unit(minus(foe.screen, screen.shown.you.screen)) };
    if (!this.#pointer || !screen.shown) return { held };
    const { you, entities } = screen.shown;
    // People point at bodies rather than at feet, so aim is taken from the chest.
    const own = entities.find(({ slot }) => slot === you.seat);
    return { held, aim: unit(minus(screen.toView(this.#pointer), own ? this.#chest(own) : you.screen)) };
  }

  /** A held button leads on: the ground slides under the pointer, and a foe moves. */
  lead() {
    const { screen, atlas } = this.#wiring;
    const state = screen.shown;
    if (!this.#deed || !state || !this.#leads) return;
    const foe = this.#foe(state);
    const over = !foe || !state.you.alive || performance.now() - this.#deed.began > CHASE_MS;
    if (over && !(this.#buttons & LEFT)) {
      this.#deed = null;
      this.#walker.stop();
    } else if (foe && this.#chases) this.#walker.goTo(atlas.toGround(state, foe.screen), this.#range(state, foe));
    else if (this.#deed.walk && this.#pointer) this.#walker.goTo(atlas.toGround(state, screen.toView(this.#pointer)));
  }

  /** Something else has moved the character. */
  yieldSteering() {
    this.#steeredAt = performance.now();
    if (!(this.#buttons & LEFT)) this.#deed = null;
    if (this.#deed) this.#deed.walk = false;
  }

  /** Something else has struck. */
  yieldAim() {
    if (this.#wiring.world.learned_rules) return; // No automatic aim would take over.
    if (!this.#buttons && performance.now() - this.#pointedAt > REST_MS) this.#pointer = null;
  }

  release() {
    this.#buttons = 0;
    this.#pointer = this.#deed = null;
  }

  get #kind() {
    return kindOf(this.#wiring.world, this.#wiring.screen.shown?.you.kind);
  }

  get #leads() {
    return canBeLed(this.#wiring.world, this.#kind);
  }

  get #steering() {
    return performance.now() - this.#steeredAt < STEERING_MS;
  }

  get #chases() {
    return this.#leads && !this.#steering;
  }

  /** @type {(state: State, foe: Entity) => number} How near to go. A wall in the way has to be walked round. */
  #range(state, foe) {
    const { atlas } = this.#wiring;
    const open = atlas.isOpen(state.you.position, atlas.toGround(state, foe.screen));
    return Math.max((this.#kind.abilities[0]?.range ?? 0) * 0.8 * Number(open), ARMS_LENGTH);
  }

  /** @type {(state: State, foe: Entity) => boolean} */
  #reaches(state, foe) {
    const place = this.#wiring.atlas.toGround(state, foe.screen);
    return distance(state.you.position, place) < this.#range(state, foe) + SLACK;
  }

  /** @param {State} state */
  #foe({ entities }) {
    return entities.find(({ id }) => id === this.#deed?.foe);
  }

  /** @param {PointerEvent} event */
  #take(event) {
    const onAbility = event.target instanceof Element && event.target.closest(".ability") !== null;
    const inGame = event.target instanceof Node && byId("game").contains(event.target) && !onWidget(event) && !onAbility;
    const buttons = inGame && event.button >= 0 ? event.buttons : this.#buttons & event.buttons;
    const pressed = buttons & ~this.#buttons;
    // Browsers also report a mouse at rest when the page changes under it.
    if (pressed || event.movementX || event.movementY) {
      this.#pointer = [event.clientX, event.clientY];
      this.#pointedAt = performance.now();
    }
    if (onAbility && !buttons) this.#pointer = null; // It points at a button, and not at the world.
    if (buttons === this.#buttons) return;
    this.#buttons = buttons;
    if (!(buttons & LEFT) && (this.#deed?.foe === undefined || this.#deed.struck)) this.#deed = null;
    if (pressed & LEFT) {
      const picks = this.#kind.aims && !event.shiftKey && !this.#wiring.world.learned_rules;
      const foe = picks ? this.#foeAt([event.clientX, event.clientY]) : undefined;
      this.#deed = { walk: this.#leads && !foe && !event.shiftKey && !this.#steering, foe: foe?.id, began: performance.now() };
      this.#walker.stop();
      this.lead();
    }
    this.#wiring.onChange();
  }

  /** @param {Point} pointer */
  #foeAt(pointer) {
    const { screen } = this.#wiring;
    const pixel = screen.toView(pointer);
    const miss = (/** @type {Entity} */ body) => distance(this.#chest(body), pixel) / body.height;
    const most = this.#overhead ? 1.2 : 0.6;
    return least(screen.shown?.entities.filter((body) => !body.friendly && miss(body) < most) ?? [], miss);
  }

  /** Seen from straight above, a body lies all round its place. */
  get #overhead() {
    return this.#wiring.atlas.squash === 1;
  }

  /** @type {(body: Entity) => Point} */
  #chest({ screen: [x, y], height }) {
    return [x, this.#overhead ? y : y - height / 2];
  }
}
