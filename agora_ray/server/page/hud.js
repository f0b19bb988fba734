/** The panels around the picture: health, abilities, party, goal and the controls hint. */

import { BUTTONS } from "./bindings.js";
import { crest, hueOf } from "./crest.js";
import { byId, make, setBar, setText, spoken } from "./dom.js";

/** @import { Ability, Member, State, World } from "./wire.js" */

const HINT_MS = 15_000;
const LOW_HEALTH = 0.3;

export class Hud {
  #world;
  #kind = "";
  #roster = "";
  /** @type {{ability: Ability, slot: HTMLElement, wait: HTMLElement}[]} */
  #slots = [];
  /** @type {{row: HTMLElement, bar: HTMLElement}[]} */
  #members = [];
  #hintUntil = Infinity;

  /** @param {World} world */
  constructor(world) {
    this.#world = world;
    byId("help").onclick = () => (this.#hintUntil = byId("hint").hidden ? Infinity : 0);
  }

  /** @param {State} state */
  draw({ you, party, goal, environment }) {
    if (you.kind !== this.#kind) this.#setKind(you.kind);
    byId("hint").hidden = performance.now() > this.#hintUntil;
    setText(byId("place"), spoken(environment));

    const health = byId("health");
    setBar(health, you.health);
    setText(health.children[0], `${health.ariaValueNow}%`);
    health.classList.toggle("low", you.health < LOW_HEALTH);

    for (const { ability, slot, wait } of this.#slots) {
      const share = you.cooldowns[ability.button] ?? 0;
      slot.style.setProperty("--wait", `${share}turn`);
      slot.classList.toggle("waiting", share > 0 && ability.cooldown > 1);
      setText(wait, (share * ability.cooldown).toFixed(1));
    }

    this.#drawParty(party, you.seat);
    byId("goal").hidden = !goal;
    if (goal) {
      const health = goal.health ?? null;
      setText(byId("goal-name"), `${health === null ? "Reach" : "Defeat"} the ${spoken(goal.name)}`);
      byId("goal-health").hidden = health === null;
      setBar(byId("goal-health"), health ?? 0);
    }
  }

  /** @param {string[]} buttons Those held, shown at once without waiting for the server. */
  showHeld(buttons) {
    for (const { ability, slot } of this.#slots) slot.classList.toggle("held", buttons.includes(ability.button));
  }

  /** @param {string} kind */
  #setKind(kind) {
    this.#kind = kind;
    const abilities = this.#world.kinds.find(({ name }) => name === kind)?.abilities ?? [];
    const hints = [hint("Move", "W A S D", "Arrows"), hint("Aim", "Mouse")];
    this.#slots = abilities.map((ability) => {
      const { key, click } = BUTTONS[this.#world.buttons.indexOf(ability.button)];
      const [name, wait] = [spoken(ability.name), make("span", "wait")];
      const face = make("div", "face", make("span", key.length > 1 ? "key long" : "key", key), wait);
      hints.push(click ? hint(name, click, key) : hint(name, key));
      return { ability, wait, slot: make("div", "ability", face, make("span", "named", name)) };
    });
    byId("abilities").style.setProperty("--hue", hueOf(this.#world, kind));
    byId("abilities").replaceChildren(...this.#slots.map(({ slot }) => slot));
    byId("hint").replaceChildren(...hints.flat());
    this.#hintUntil = performance.now() + HINT_MS;
  }

  /**
   * @param {Member[]} party
   * @param {number} ownSeat
   */
  #drawParty(party, ownSeat) {
    const roster = JSON.stringify(party.map(({ seat, name, kind }) => [seat, name, kind]));
    if (roster !== this.#roster) {
      this.#roster = roster;
      this.#members = party.map(({ seat, name, kind }) => {
        const bar = make("div", "bar");
        const parts = [crest(this.#world, kind), make("bdi", "", name), make("small", "named", spoken(kind)), bar];
        return { row: make("li", seat === ownSeat ? "own" : "", ...parts), bar };
      });
      byId("party").replaceChildren(...this.#members.map(({ row }) => row));
    }
    party.forEach(({ alive, health }, index) => {
      this.#members[index].row.classList.toggle("fallen", !alive);
      setBar(this.#members[index].bar, health);
    });
  }
}

/**
 * @param {string} action
 * @param {...string} keys
 */
function hint(action, ...keys) {
  return [make("dt", "named", action), make("dd", "", ...keys.map((key) => make("kbd", "", key)))];
}
