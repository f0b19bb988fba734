/** The panels around the picture: health, abilities, party and objective. */

import { AttributeList } from "./attributes.js";
import { crest, hueOf } from "./crest.js";
import { device } from "./device.js";
import { byId, make, setBar, setText, spoken, typed } from "./dom.js";
import { hasHealthBar, kindOf } from "./kinds.js";

/** @import { Ability, Goal, Member, State, World } from "./wire.js" */

const LOW_HEALTH = 0.3;
export const FEW_PLAYERS = 4;
const FEW_BUTTONS = 6;

export class Hud {
  #world;
  #watching;
  #kind = "";
  #roster = "";
  /** @type {{ability: Ability, slot: HTMLElement, key: HTMLElement, wait: HTMLElement}[]} */
  #slots = [];
  /** @type {{row: HTMLElement, bar: HTMLElement, list: AttributeList}[]} */
  #members = [];
  #worldAttributes = new AttributeList();
  #ownAttributes = new AttributeList();

  /**
   * @param {World} world
   * @param {boolean} watching Whether the states are of someone else.
   * @param {AbortSignal} signal
   */
  constructor(world, watching, signal) {
    this.#world = world;
    this.#watching = watching;
    byId("gallery").hidden = !watching;
    byId("game").classList.toggle("learned", world.learned_rules);
    byId("game").classList.toggle("solo", world.seats === 1);
    byId("game").classList.toggle("many-buttons", world.buttons.length > FEW_BUTTONS);
    byId("recording").hidden = !world.recording;
    setText(byId("origin"), world.recording ? "The real game" : "Generated picture");
    byId("attributes").hidden = !world.learned_rules;
    byId("attributes").replaceChildren(this.#worldAttributes.element, this.#ownAttributes.element);
    device.addEventListener("change", () => this.#label(), { signal });
  }

  /** @param {State} state */
  draw({ you, party, goal, environment, attributes }) {
    if (you.kind !== this.#kind) this.#setKind(you.kind);
    setText(byId("place"), spoken(environment));
    this.#worldAttributes.draw(attributes);
    if (this.#world.seats === 1) this.#ownAttributes.draw(you.attributes); // Otherwise the party's rows have them.

    const [health, low] = [byId("health"), you.alive && you.health < LOW_HEALTH];
    setBar(health, you.health);
    const left = inPoints(you.health, kindOf(this.#world, you.kind).health);
    setText(health.children[0], `${low ? "Low health · " : ""}${left}`);
    health.classList.toggle("low", low);

    for (const { ability, slot, wait } of this.#slots) {
      const share = you.cooldowns[ability.button] ?? 0;
      slot.style.setProperty("--wait", `${share}turn`);
      slot.classList.toggle("waiting", share > 0 && ability.cooldown > 1);
      setText(wait, (share * ability.cooldown).toFixed(1));
    }
    this.#drawParty(party, you.seat);
    drawGoal(goal);
  }

  /** @param {string[]} buttons Those held, shown at once without waiting for the server. */
  showHeld(buttons) {
    for (const { ability, slot } of this.#slots) slot.classList.toggle("held", buttons.includes(ability.button));
  }

  /** @param {string} kind */
  #setKind(kind) {
    this.#kind = kind;
    const { abilities, aims } = kindOf(this.#world, kind);
    byId("game").classList.toggle("aiming", aims);
    byId("health").hidden = !hasHealthBar(kindOf(this.#world, kind));
    this.#slots = abilities.map((ability) => {
      const [key, wait] = [make("span", "key"), make("span", "wait")];
      const slot = make("div", "ability", make("div", "face", key, wait), make("span", "named", spoken(ability.name)));
      slot.dataset.button = String(this.#world.buttons.indexOf(ability.button));
      return { ability, slot, key, wait };
    });
    byId("abilities").style.setProperty("--hue", hueOf(this.#world, kind));
    byId("abilities").replaceChildren(...this.#slots.map(({ slot }) => slot));
    this.#label();
  }

  #label() {
    for (const { slot, key } of this.#slots) {
      const label = this.#watching ? "" : device.buttonLabel(Number(slot.dataset.button));
      setText(key, label);
      key.classList.toggle("long", label.length > 2);
    }
  }

  /**
   * @param {Member[]} party
   * @param {number} ownSeat
   */
  #drawParty(party, ownSeat) {
    const roster = JSON.stringify([ownSeat, party.map(({ seat, name, kind }) => [seat, name, kind])]);
    if (roster !== this.#roster) {
      this.#roster = roster;
      this.#members = party.map(({ seat, name, kind }) => {
        const [bar, own] = [make("div", "bar"), seat === ownSeat];
        bar.hidden = !hasHealthBar(kindOf(this.#world, kind));
        const note = make("small", "named", own && !this.#watching ? "you" : spoken(kind));
        if (own && this.#watching) byId("watching").replaceChildren("Watching ", typed(name));
        const list = new AttributeList();
        const row = make("li", own ? "own" : "", crest(this.#world, kind), typed(name), note, bar, list.element);
        return { row, bar, list };
      });
      byId("party").classList.toggle("crowd", party.length > FEW_PLAYERS);
      byId("party").replaceChildren(...this.#members.map(({ row }) => row));
    }
    party.forEach(({ alive, health, attributes }, index) => {
      this.#members[index].list.draw(attributes);
      this.#members[index].row.classList.toggle("fallen", !alive);
      setBar(this.#members[index].bar, health);
    });
  }
}

/** @param {Goal | null} goal */
function drawGoal(goal) {
  byId("goal").hidden = !goal;
  if (!goal) return;
  const [bar, boss] = [byId("goal-health"), goal.health !== undefined];
  byId("goal").className = boss ? "boss" : "exit";
  const others = goal.left > 1 ? ` and ${goal.left - 1} more` : "";
  setText(byId("goal-name"), `${boss ? "Defeat" : "Enter"} the ${spoken(goal.name)}${others}`);
  bar.hidden = !boss;
  setBar(bar, goal.health ?? 0);
  setText(bar.children[0], boss ? inPoints(goal.health, goal.points) : "");
}

/**
 * As damage is told. Whoever lives has a point left.
 * @param {number} share
 * @param {number} full
 */
function inPoints(share, full) {
  if (!Number.isInteger(full)) return `${(share * full).toFixed(1)} / ${full.toFixed(1)}`;
  return `${Math.max(Math.round(share * full), Math.sign(share))} / ${full}`;
}
