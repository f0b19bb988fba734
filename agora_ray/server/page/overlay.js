/** What is pinned to the picture: names, health bars, damage, the way to the goal, and where a click leads. */

import { byId, make, setBar, setText, spoken, typed } from "./dom.js";
import { kindOf } from "./kinds.js";
import { isCovered } from "./layout.js";

/** @import { Atlas } from "./atlas.js" */
/** @import { Entity, Goal, Point, State, World, WorldEvent } from "./wire.js" */

const MOST_LIFT = 3.5; // Lines. Any higher, a name would not say whose it is.
const POINTER_REACH = [0.39, 0.3]; // Shares of the view, from its centre.
// Where the pointer goes to keep clear of the panels, best first: a share of that reach, and a turn in radians.
const POINTER_PLACES = [0, 0.3, -0.3, 0.7, -0.7, 1.2, -1.2, 2, -2, 3].flatMap((turn) =>
  [1, 0.85, 0.7, 0.55, 0.4].map((share) => [share, turn]),
);

export class Overlay {
  #layer = byId("tags");
  #pointer = byId("pointer");
  /** @type {Map<number, {tag: HTMLElement, name: HTMLElement, bar: HTMLElement}>} By the body's id. */
  #tags = new Map();
  /** @type {Map<number, Entity>} By slot. Keeps the fallen, since a killing blow is shown where they stood. */
  #lastSeen = new Map();
  #world;
  #view;
  #atlas;

  /**
   * @param {World} world
   * @param {Atlas} atlas
   */
  constructor(world, atlas) {
    this.#world = world;
    this.#view = world.view;
    this.#atlas = atlas;
    byId("stage").style.setProperty("--squash", String(atlas.squash));
    byId("stage").style.setProperty("--zoom", String(atlas.zoom));
    this.#layer.replaceChildren();
    this.#pointer.hidden = true;
  }

  /**
   * @param {State} state
   * @param {WorldEvent[]} events Those not shown before.
   * @param {Point | undefined} destination Of a walk.
   * @param {Point | undefined} aim Of a button that is being dragged.
   */
  draw(state, events, destination, aim) {
    for (const entity of state.entities) this.#lastSeen.set(entity.slot, entity);
    for (const event of events) this.#drawEvent(event, state);
    this.#lastSeen = new Map(state.entities.map((entity) => [entity.slot, entity]));
    for (const entity of state.entities) this.#drawTag(entity, state);
    this.#stackNames(state);
    for (const [id, { tag }] of this.#tags) {
      if (state.entities.some((entity) => entity.id === id)) continue;
      tag.remove();
      this.#tags.delete(id);
    }
    const goal = state.you.alive ? state.goal : null;
    this.#drawPointer(goal && !this.#inSight(state, goal.position) ? goal : null);
    const exit = goal?.health === undefined && this.#pointer.hidden ? goal?.position : undefined;
    this.#drawSpot(byId("beacon"), state, exit);
    this.#drawSpot(byId("destination"), state, destination);
    this.#drawHeading(state);
    byId("aim").hidden = !aim || !kindOf(this.#world, state.you.kind).aims;
    pin(byId("aim"), state.you.screen);
    if (aim) byId("aim").style.setProperty("--turn", `${Math.atan2(aim[1], aim[0])}rad`);
  }

  /** @param {State} state A tank is steered by the way it faces, which a small picture may not show. */
  #drawHeading({ you, entities }) {
    const heading = byId("heading");
    heading.hidden = !you.alive || !kindOf(this.#world, you.kind).tank;
    if (heading.hidden) return;
    pin(heading, you.screen);
    heading.style.setProperty("--height", String(entities.find(({ slot }) => slot === you.seat)?.height ?? 0));
    heading.style.setProperty("--turn", `${Math.atan2(you.facing[1], you.facing[0])}rad`);
  }

  /**
   * @param {HTMLElement} element
   * @param {State} state
   * @param {Point | undefined} point On the ground.
   */
  #drawSpot(element, state, point) {
    element.hidden = !point;
    if (point) pin(element, this.#atlas.toView(state, point));
  }

  /**
   * @param {Entity} entity
   * @param {State} state
   */
  #drawTag(entity, state) {
    const { tag, name, bar } = this.#tags.get(entity.id) ?? this.#addTag(entity);
    tag.className = `tag ${entity.slot === state.you.seat ? "own" : entity.friendly ? "friend" : "foe"}`;
    setText(name, state.party.find(({ seat }) => seat === entity.slot)?.name ?? "");
    bar.style.visibility = entity.health < 1 ? "" : "hidden";
    setBar(bar, entity.health);
    pin(tag, [entity.screen[0], entity.screen[1] - entity.height]);
  }

  /**
   * Lifts each name clear of those below it, for players who stand together.
   * @param {State} state
   */
  #stackNames({ entities, party }) {
    const named = entities.filter(({ slot }) => party.some(({ seat }) => seat === slot));
    const scale = this.#layer.clientWidth / this.#view[0];
    const boxes = named.flatMap(({ id, screen: [x, y], height }) => {
      const name = this.#tags.get(id)?.name;
      return name ? { name, x: x * scale, y: (y - height) * scale, width: name.offsetWidth, tall: name.offsetHeight } : [];
    });
    boxes.sort((one, other) => other.y - one.y);
    for (const [index, box] of boxes.entries()) {
      const beside = boxes.slice(0, index).filter(({ x, width }) => Math.abs(x - box.x) < (width + box.width) / 2);
      const y = Math.min(box.y, ...beside.map(({ y, tall }) => y - tall));
      box.name.style.translate = `0 ${y - box.y}px`;
      const isLost = box.y - y > MOST_LIFT * box.tall && !box.name.closest(".own");
      box.name.style.visibility = isLost ? "hidden" : "";
      if (!isLost) box.y = y;
    }
  }

  /** @param {Entity} entity */
  #addTag(entity) {
    const [name, bar] = [typed(""), make("div", "bar")];
    const parts = { tag: make("div", "tag", name, bar), name, bar };
    this.#layer.append(parts.tag);
    this.#tags.set(entity.id, parts);
    return parts;
  }

  /**
   * @param {WorldEvent} event
   * @param {State} state
   */
  #drawEvent({ type, slot, by, value, number }, { you, entities }) {
    const body = this.#lastSeen.get(slot);
    if (!body || value <= 0 || !["hit", "heal"].includes(type) || ![slot, by].includes(you.seat)) return;
    const hurt = type === "hit" && slot === you.seat;
    const amount = make("b", `amount ${hurt ? "hurt" : type}`, `${type === "heal" ? "+" : hurt ? "−" : ""}${value}`);
    // Spread out, so that blows which land together can each be read.
    const side = ((number % 3) - 1) * this.#atlas.zoom;
    pin(amount, [body.screen[0] + side * 13, body.screen[1] - body.height * 0.6 + Math.abs(side) * 5]);
    amount.onanimationend = () => amount.remove();
    // A body that falls to a single point has no health to count.
    if (value > 1 || body.health < 1 || entities.some(({ id }) => id === body.id)) this.#layer.append(amount);
    if (hurt) byId("wound").animate({ opacity: [1, 0] }, 350);
  }

  /** @type {(state: State, point: Point) => boolean} */
  #inSight(state, point) {
    return this.#atlas.toView(state, point).every((along, axis) => along > 0 && along < this.#view[axis]);
  }

  /** @param {Goal | null} goal */
  #drawPointer(goal) {
    this.#pointer.hidden = !goal;
    if (!goal) return;
    const [angle, [width, height]] = [Math.atan2(goal.direction[1], goal.direction[0]), this.#view];
    this.#pointer.style.setProperty("--turn", `${angle}rad`);
    setText(this.#pointer.children[1], `${spoken(goal.name)} · ${Math.round(goal.distance)}`);
    const places = POINTER_PLACES.map(([share, turn]) => {
      const [x, y] = [Math.cos(angle + turn), Math.sin(angle + turn)];
      const reach = share / Math.hypot(x / (POINTER_REACH[0] * width), y / (POINTER_REACH[1] * height));
      return [width / 2 + x * reach, height / 2 + y * reach];
    });
    pin(this.#pointer, [0, 0]);
    const [box, scale, covered] = [this.#pointer.getBoundingClientRect(), this.#layer.clientWidth / width, isCovered()];
    const clear = places.find(([x, y]) => !covered(new DOMRect(box.x + x * scale, box.y + y * scale, box.width, box.height)));
    // In a window with no room for both, the panels win, and the arrow is not left to show through them.
    this.#pointer.style.visibility = clear ? "" : "hidden";
    pin(this.#pointer, clear ?? places[0]);
  }
}

/**
 * @param {HTMLElement} element
 * @param {Point} point In the view's pixels.
 */
function pin(element, [x, y]) {
  element.style.translate = `calc(${x} * var(--pixel)) calc(${y} * var(--pixel))`;
}
