// @ts-check
/** Says that a learned game is over, or that it goes on without the player. Nothing tells a win from a loss. */

import { AttributeList } from "./attributes.js";
import { byId, make, setText, typed } from "./dom.js";

/** @import { Attributes, State, World } from "./wire.js" */

export class Ending {
  #world;
  #watching;
  /** What the results were last written from. */
  #results = "";
  /** @type {string | undefined} Whose name the notice of being out has. */
  #subject;

  /**
   * @param {World} world
   * @param {boolean} watching Whether the states are of someone else.
   */
  constructor(world, watching) {
    this.#world = world;
    this.#watching = watching;
    if (!watching) setText(byId("fallen"), "You are out");
    setText(byId("respawn"), world.players_return ? "Back in this game or the next" : "Back in the next game");
  }

  /** @param {State} state */
  draw(state) {
    const { you, party, next_game } = state;
    const over = typeof next_game === "number";
    const own = party.find(({ seat }) => seat === you.seat)?.name ?? "";
    if (this.#watching && own !== this.#subject)
      byId("fallen").replaceChildren(typed((this.#subject = own)), " is out");
    // The picture keeps its colours, since the others' game is still worth watching.
    byId("death").hidden = you.alive || over;
    byId("ending").hidden = !over;
    if (!over) return;
    this.#drawResults(state);
    setText(byId("countdown"), `Next game in ${Math.max(Math.ceil(next_game), 1)}`);
  }

  /** @param {State} state */
  #drawResults({ attributes, party }) {
    const results = JSON.stringify([attributes, party.map((member) => [member.name, member.attributes])]);
    if (results === this.#results) return;
    this.#results = results;
    const rows = party.map((member) => row(this.#world.seats > 1 ? member.name : "", member.attributes));
    byId("results").replaceChildren(row("", attributes), ...rows);
  }
}

/**
 * @param {string} owner
 * @param {Attributes | undefined} attributes
 */
function row(owner, attributes) {
  const list = new AttributeList();
  list.draw(attributes);
  return Object.assign(make("div", "", owner && typed(owner), list.element), { hidden: list.element.hidden });
}
