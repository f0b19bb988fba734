/** A player's stay, from asking for a seat to leaving it, through any number of connections. */

import { freeSeat, pause, renewSeat, takeSeat } from "./api.js";
import { byId } from "./dom.js";
import { Game } from "./game.js";
import { invite } from "./invite.js";
import { Problem } from "./problems.js";
import { leaveNote } from "./return.js";
import { hideStatus, showProblem, showWaiting } from "./status.js";
import { Stream } from "./stream.js";

/** @import { Trouble, Way } from "./stream.js" */
/** @import { Seat, TicketRequest, World } from "./wire.js" */

const RETRY_MS = 1000;
const STALL_MS = 3000; // The server mends most of its own failures sooner, on the same connection.
const PATIENCE_MS = 15 * 60_000; // Long enough for a cluster to be replaced.

export class Visit {
  /** @type {Seat | null} */
  #seat = null;
  #whole = new AbortController();
  /** Ends the current attempt, and with it every listener, timer and connection that it made. */
  #attempt = new AbortController();
  /** Ends the wait for the server, which goes on beside a connection that has fallen silent. */
  #rescue = new AbortController();
  /** @type {number | null} When the video stopped, for as long as it is being got back. */
  #lostAt = null;
  /** Which of the ways is being tried, and the best that has worked. */
  #way = 0;
  #best = Infinity;
  #ways;
  #world;
  #wish;
  #onLeave;

  /**
   * @param {World} world
   * @param {Way[]} ways
   * @param {TicketRequest} wish
   * @param {() => void} onLeave
   */
  constructor(world, ways, wish, onLeave) {
    this.#world = world;
    this.#ways = ways;
    this.#wish = wish;
    this.#onLeave = onLeave;
    byId("leave").onclick = this.leave;
    byId("invite").onclick = () => this.#seat && invite(world, this.#seat.room);
    // There is a note only while the page is away, or a duplicated tab would inherit it and fight for the seat.
    const { signal } = this.#whole;
    const note = (/** @type {boolean} */ away) =>
      leaveNote(away && this.#seat ? { ticket: this.#seat.ticket, wish: this.#wish, address: location.href } : null);
    document.addEventListener("visibilitychange", () => note(document.hidden), { signal });
    addEventListener("pagehide", () => (this.#seat ? note(true) : this.leave()), { signal });
  }

  /** Connects to the seat already held if the server still keeps it, or else to a new one. */
  join = () => this.#try(true);

  leave = () => {
    this.#whole.abort();
    leaveNote(null);
    if (this.#seat) freeSeat(this.#seat);
    this.#startAfresh();
    hideStatus();
    byId("game").hidden = byId("invitation").hidden = true;
    this.#onLeave();
  };

  /** @param {boolean} asked Only the player may choose a new seat. */
  async #try(asked) {
    const [signal, held] = [this.#startAfresh(), this.#seat];
    if (asked && held) this.#showReconnecting();
    try {
      await this.#connect((this.#seat = await (held ? renewSeat(held, signal) : this.#queue(signal))), signal);
    } catch (error) {
      if (signal.aborted) return;
      const problem = Problem.from(error);
      if (!(asked && held && problem.code === "expired")) return this.#fail(problem);
      this.#seat = null;
      this.join();
    }
  }

  #startAfresh() {
    this.#rescue.abort();
    this.#attempt.abort();
    return (this.#attempt = new AbortController()).signal;
  }

  /** @param {AbortSignal} signal */
  async #queue(signal) {
    const [cancel, wish] = [{ Cancel: this.leave }, this.#wish];
    showWaiting(wish.spectate ? "Finding a game" : "Finding a seat", "", cancel);
    this.#wish = { ...wish, ticket: undefined };
    const [busy, until] = wish.spectate
      ? ["Waiting to watch", "This page will go on by itself."]
      : ["The server is not ready yet", "You will join as soon as it is ready."];
    const seat = await takeSeat(wish, {
      signal,
      onBusy: (reason) => showWaiting(busy, `${reason} ${until}`, cancel),
      onQueued: (position) =>
        showWaiting(
          `You are number ${position} in the queue`,
          "You will join as soon as there is a seat for you, and for your party if you have one.",
          cancel,
        ),
    });
    // Whoever loses this seat should come back to the same friends.
    this.#wish = { ...this.#wish, room: seat.room };
    return seat;
  }

  /**
   * @param {Seat} seat
   * @param {AbortSignal} signal
   */
  async #connect(seat, signal) {
    if (this.#lostAt === null) showWaiting("Entering the world", "", { Cancel: this.leave });
    const onFirstFrame = () => {
      this.#lostAt = null;
      this.#way = this.#best = Math.min(this.#best, this.#way);
      hideStatus();
    };
    const game = new Game({
      world: this.#world,
      send: seat.seat === null ? null : (input) => stream.send(input),
      watch: (watch) => stream.send({ watch }),
      onFirstFrame,
      figures: () => stream.figures(),
      signal,
    });
    const stream = new Stream(this.#ways[this.#way], this.#world, {
      onMedia: (media) => game.play(media),
      onState: (state) => game.take(state),
      onTrouble: (trouble) => this.#heed(trouble, stream, seat),
      onEnd: (problem) => this.#fail(problem),
    });
    signal.addEventListener("abort", () => stream.close());
    await stream.open(seat);
  }

  /**
   * A silent connection is kept until the server can be reached, since after an outage it is the quickest way back.
   * @param {Trouble} trouble
   * @param {Stream} stream
   * @param {Seat} seat
   */
  async #heed(trouble, stream, seat) {
    this.#rescue.abort();
    if (trouble !== "silent") return trouble ? this.#show(new Problem("frozen")) : hideStatus();
    this.#showReconnecting();
    const { signal } = (this.#rescue = new AbortController());
    await pause(STALL_MS - stream.silentMs, signal)
      .then(() => renewSeat(seat, signal))
      .catch(() => {});
    if (!signal.aborted) this.#fail(new Problem("lost"));
  }

  /**
   * A game that was running is got back without a click, for as long as the server keeps the seat.
   * @param {Problem} problem
   */
  #fail(problem) {
    const [signal, lostAt, now] = [this.#startAfresh(), this.#lostAt, performance.now()];
    if (problem.code === "expired") this.#seat = null;
    if (problem.code === "failed") {
      if (++this.#way < this.#ways.length) return void this.#try(false);
      this.#way = 0;
    }
    if (this.#seat && (lostAt === null ? problem.code === "lost" : now - lostAt < PATIENCE_MS)) {
      this.#lostAt ??= now;
      this.#showReconnecting();
      pause(lostAt === null ? 0 : RETRY_MS, signal).then(
        () => this.#try(false),
        () => {},
      );
      return;
    }
    this.#lostAt = null;
    this.#show(lostAt !== null && !this.#seat ? new Problem(this.#wish.spectate ? "over" : "lost") : problem);
  }

  #showReconnecting() {
    const detail = "The server or your network has paused. The game goes on by itself.";
    showWaiting("Reconnecting", detail, { Leave: this.leave });
  }

  /** @param {Problem} problem */
  #show(problem) {
    showProblem(problem, this.join, { Back: this.leave });
  }
}
