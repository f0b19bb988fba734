/** All that a player sees, hears and touches during one connection. It knows nothing of the transport. */

import { Controls } from "./controls.js";
import { byId } from "./dom.js";
import { GameScreen } from "./screen.js";

/** @import { Figures, Input, State, World } from "./wire.js" */

export class Game {
  #screen;
  #controls;

  /**
   * @param {object} options
   * @param {World} options.world
   * @param {((input: Input) => void) | null} options.send Null for a spectator.
   * @param {() => void} options.onFirstFrame
   * @param {() => Promise<Figures> | undefined} options.figures
   * @param {AbortSignal} options.signal Stops everything, and leaves the last picture up.
   */
  constructor({ world, send, onFirstFrame, signal }) {
    const screen = (this.#screen = new GameScreen(world, onFirstFrame, signal));
    this.#controls =
      send &&
      new Controls({
        buttons: world.buttons,
        surface: byId("game"),
        origin: () => screen.origin(),
        send: (input) => {
          send(input);
          screen.hud.showHeld(input.buttons);
        },
        signal,
      });
  }

  /** @param {MediaStream} media */
  play(media) {
    this.#screen.play(media);
  }

  /** @param {State} state */
  take(state) {
    this.#screen.take(state);
    this.#controls?.beat();
  }
}
