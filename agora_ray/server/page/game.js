/** All that a player sees, hears and touches during one connection. It knows nothing of the transport. */

import { Atlas } from "./atlas.js";
import { Blueprint } from "./blueprint.js";
import { Controls } from "./controls.js";
import { byId } from "./dom.js";
import { Ending } from "./ending.js";
import { Gallery } from "./gallery.js";
import { Hint } from "./hint.js";
import { Hud } from "./hud.js";
import { arrange } from "./layout.js";
import { Menu } from "./menu.js";
import { Meters } from "./meters.js";
import { Minimap } from "./minimap.js";
import { newsOf } from "./news.js";
import { Notices, tell } from "./notices.js";
import { Overlay } from "./overlay.js";
import { GameScreen } from "./screen.js";
import { Sound } from "./sound.js";

/** @import { Option } from "./menu.js" */
/** @import { Figures, Input, State, World } from "./wire.js" */

export class Game {
  #lastEvent = -1;
  #onFirstFrame;
  #atlas;
  #screen;
  #overlay;
  #hud;
  #minimap;
  #blueprint;
  #notices;
  #ending;
  #meters;
  #sound;
  #hint;
  #controls;
  #gallery;

  /**
   * @param {object} options
   * @param {World} options.world
   * @param {((input: Input) => number) | null} options.send Returns the `seq`. Null for a spectator.
   * @param {(seat: number) => void} options.watch
   * @param {() => void} options.onFirstFrame
   * @param {() => Promise<Figures> | undefined} options.figures
   * @param {AbortSignal} options.signal Stops everything.
   */
  constructor({ world, send, watch, onFirstFrame, figures, signal }) {
    byId("game").classList.toggle("playing", Boolean(send));
    byId("hud").hidden = false;
    signal.addEventListener("abort", () => (byId("hud").hidden = true)); // Nothing keeps it true from then on.
    this.#onFirstFrame = onFirstFrame;
    const atlas = (this.#atlas = new Atlas(world));
    const screen = new GameScreen(world, atlas.zoom, (state, before) => this.#draw(state, before), signal);
    this.#screen = screen;
    this.#overlay = new Overlay(world, atlas);
    this.#hud = new Hud(world, !send, signal);
    this.#minimap = new Minimap(world, atlas);
    this.#blueprint = new Blueprint(world, atlas);
    this.#notices = new Notices(world, !send);
    if (world.learned_rules) this.#ending = new Ending(world, !send);
    this.#meters = new Meters(figures, signal);
    this.#sound = new Sound(world, signal);
    if (send) {
      this.#hint = new Hint(world, signal);
      /** @param {Input} input */
      const sendAndShow = (input) => {
        const seq = send(input);
        this.#hud.showHeld(input.buttons);
        return seq;
      };
      this.#controls = new Controls({ world, screen, atlas, send: sendAndShow, signal });
    } else this.#gallery = new Gallery(watch);
    new Menu(this.#options(), Boolean(send), signal);
    arrange(world, signal);
  }

  /** @param {MediaStream} media */
  play(media) {
    return this.#screen.play(media);
  }

  /** @param {State} state */
  take(state) {
    if (!this.#screen.timeline.add(state)) return;
    this.#atlas.take(state);
    this.#controls?.take(state);
    this.#gallery?.take(state);
  }

  /**
   * @param {State} state
   * @param {State | undefined} before
   */
  #draw(state, before) {
    // A world that is restored after a failure goes back, and so do the numbers of its events.
    const continues = before && state.tick >= before.tick;
    const events = continues ? state.events.filter(({ number }) => number > this.#lastEvent) : [];
    this.#lastEvent = Math.max(continues ? this.#lastEvent : -1, ...state.events.map(({ number }) => number));
    this.#overlay.draw(state, events, this.#controls?.walker.destination, this.#controls?.dragged);
    this.#blueprint.draw(state);
    if (state.tick === before?.tick) return;
    const news = newsOf(before, state);
    this.#hud.draw(state);
    this.#minimap.draw(state);
    this.#hint?.draw(state);
    this.#notices.draw(state, news);
    this.#ending?.draw(state);
    this.#sound.play(state, events, news);
    if (!before) this.#onFirstFrame();
  }

  /** @returns {Option[]} Those that this browser and this player can use. */
  #options() {
    const [sound, screen, hint] = [this.#sound, this.#screen, this.#hint];
    /** @type {(Option | false | undefined)[]} */
    const options = [
      {
        label: "Sound",
        shortcut: "sound",
        get: () => sound.on,
        set: (on) => tell((sound.on = on) ? "Sound on" : "Sound off"),
      },
      document.fullscreenEnabled && {
        label: "Full screen",
        shortcut: "fullscreen",
        get: () => Boolean(document.fullscreenElement),
        set: (on) => (on ? document.documentElement.requestFullscreen() : document.exitFullscreen()).catch(() => {}),
      },
      screen.upscaler.available && {
        label: "Sharp picture",
        get: () => screen.sharp,
        set: (on) => (screen.sharp = on),
      },
      hint && { label: "Card of controls", shortcut: "hint", get: () => hint.open, set: (on) => hint.show(on) },
      {
        label: "Connection figures",
        shortcut: "meters",
        get: () => !byId("meters").hidden,
        set: (on) => {
          byId("meters").hidden = !on;
          this.#meters.refresh();
        },
      },
      {
        label: "World state",
        shortcut: "blueprint",
        get: () => !byId("blueprint").hidden,
        set: (on) => byId("game").classList.toggle("split", !(byId("blueprint").hidden = !on)),
      },
    ];
    return options.flatMap((option) => option || []);
  }
}
