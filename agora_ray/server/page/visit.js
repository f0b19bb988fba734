/** A player's stay, from asking for a seat to leaving it, through any number of connections. */

import { freeSeat, pause, takeSeat } from "./api.js";
import { byId } from "./dom.js";
import { Game } from "./game.js";
import { invite } from "./invite.js";
import { Problem } from "./problems.js";
import { hideStatus, showProblem, showWaiting } from "./status.js";
import { Stream } from "./stream.js";

/** @import { Seat, TicketRequest, World } from "./wire.js" */

const RETRY_MS = 1000;
const PATIENCE_MS = 15 * 60_000; // Long enough for a cluster to be replaced.

export class Visit {
  /** @type {Seat | null} */
  #seat = null;
  /** @type {string | null} The address of the seat's latest connection. */
  #location = null;
  /** Ends the current attempt, and with it every listener, timer and connection that it made. */
  #attempt = new AbortController();
  #left = false;
  /** @type {number | null} When the video stopped, for as long as it is being got back. */
  #lostAt = null;
  #world;
  #wish;
  #onLeave;

  /**
   * @param {World} world
   * @param {TicketRequest} wish
   * @param {() => void} onLeave
   */
  constructor(world, wish, onLeave) {
    this.#world = world;
    this.#wish = wish;
    this.#onLeave = onLeave;
    byId("leave").onclick = this.leave;
    byId("invite").onclick = () => this.#seat && invite(world, this.#seat.room);
    addEventListener("pagehide", this.leave);
  }

  /** Connects to the seat already held if the server still keeps it, or else to a new one. */
  join = async () => {
    this.#attempt.abort();
    const { signal } = (this.#attempt = new AbortController());
    const held = this.#seat;
    try {
      await this.#connect(held ?? (await this.#queue(signal)), signal);
    } catch (error) {
      if (signal.aborted) return;
      const problem = Problem.from(error);
      if (problem.code === "expired") this.#seat = this.#location = null;
      if (held && !this.#seat && this.#lostAt === null) this.join();
      else this.#fail(problem);
    }
  };

  leave = () => {
    this.#left = true;
    removeEventListener("pagehide", this.leave);
    if (this.#seat) freeSeat(this.#seat, this.#location);
    this.#attempt.abort();
    hideStatus();
    byId("game").hidden = byId("invitation").hidden = true;
    this.#onLeave();
  };

  /** @param {AbortSignal} signal */
  async #queue(signal) {
    const cancel = { Cancel: this.leave };
    showWaiting("Finding a seat", "", cancel);
    const wish = this.#wish;
    this.#wish = { ...wish, ticket: undefined };
    this.#seat = await takeSeat(wish, {
      signal,
      onBusy: (reason) =>
        showWaiting("The server is not ready yet", `${reason} You will join as soon as it is ready.`, cancel),
      onQueued: (position) =>
        showWaiting(
          `You are number ${position} in the queue`,
          "You will join as soon as there is a seat for you, and for your party if you have one.",
          cancel,
        ),
    });
    // Whoever loses this seat should come back to the same friends.
    this.#wish = { ...this.#wish, room: this.#seat.room };
    return this.#seat;
  }

  /**
   * @param {Seat} seat
   * @param {AbortSignal} signal
   */
  async #connect(seat, signal) {
    if (this.#lostAt === null) showWaiting("Entering the world", "", { Cancel: this.leave });
    const onFirstFrame = () => {
      this.#lostAt = null;
      hideStatus();
    };
    const game = new Game({
      world: this.#world,
      send: seat.seat === null ? null : (input) => stream.send(input),
      onFirstFrame,
      figures: () => stream.figures?.(),
      signal,
    });
    const stream = new Stream({
      onMedia: (media) => game.play(media),
      onState: (state) => game.take(state),
      onFrozen: (frozen) => (frozen ? this.#show(new Problem("frozen")) : hideStatus()),
      onEnd: (problem) => this.#fail(problem),
    });
    signal.addEventListener("abort", () => stream.close());
    const location = await stream.open(seat);
    if (!signal.aborted) this.#location = location;
    else if (this.#left && location) freeSeat(seat, location);
  }

  /**
   * A game that was running is got back without a click, for as long as the server keeps the seat.
   * @param {Problem} problem
   */
  #fail(problem) {
    this.#attempt.abort();
    const [lostAt, now] = [this.#lostAt, performance.now()];
    if (this.#seat && (lostAt === null ? problem.code === "lost" : now - lostAt < PATIENCE_MS)) {
      this.#lostAt ??= now;
      showWaiting("Reconnecting", "The server or your network has paused. Your game goes on by itself.", {
        Leave: this.leave,
      });
      const { signal } = (this.#attempt = new AbortController());
      pause(lostAt === null ? 0 : RETRY_MS, signal).then(this.join, () => {});
      return;
    }
    this.#lostAt = null;
    this.#show(lostAt !== null && !this.#seat ? new Problem("lost") : problem);
  }

  /** @param {Problem} problem */
  #show(problem) {
    showProblem(problem, this.join, { Back: this.leave });
  }
}
