// @ts-check
/** A player's stay, from asking for a seat to leaving it, through any number of connections. */

import { CLIENT, fetchRoom, freeSeat, pause, renewSeat, takeSeat } from "./api.js";
import { byId } from "./dom.js";
import { Game } from "./game.js";
import { invite } from "./invite.js";
import { Problem } from "./problems.js";
import { dropNote, keepNote, yieldNote } from "./return.js";
import { allowVideo } from "./screen.js";
import { hideStatus, showProblem, showWaiting } from "./status.js";
import { Stream } from "./stream.js";

/** @import { Trouble, Way } from "./stream.js" */
/** @import { Queued, Seat, TicketRequest, World } from "./wire.js" */

const RETRY_MS = 1000;
const STALL_MS = 3000; // The server mends most of its own failures sooner, on the same connection.
const PATIENCE_MS = 15 * 60_000; // Long enough for a cluster to be replaced.
/** @type {Record<Queued["waits_for"], (position: number) => [string, string]>} */
const QUEUES = {
  server: (position) => ["The server is full", `You are number ${position} in the queue, and will join when a seat is free.`],
  room: (position) => ["This room is full", `You are number ${position} in its queue, and will join when a player leaves.`],
  party: () => ["Waiting for your party", "You will be seated together, once all have come."],
};

export class Visit {
  /** @type {Seat | null} */
  #seat = null;
  /** @type {Seat | null} The last that it had, which leads back to the same friends. */
  #earlier = null;
  /** Whether a connection of this page's has had the seat. */
  #entered = false;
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
    byId("leave-now").onclick = this.leave;
    byId("invite").onclick = () => this.#seat && invite(world, this.#seat.room);
  }

  /** Connects to the seat already held if the server still keeps it, or else to a new one. */
  join = () => {
    allowVideo();
    this.#entered = false;
    return this.#try(true);
  };

  leave = () => {
    if (this.#seat) freeSeat(this.#seat);
    this.#close();
  };

  /** A card comes up under a player's fingers, so its button must not end a run by itself. */
  #leaveIfSure = () => {
    const inGame = this.#seat && this.#seat.seat !== null && this.#best !== Infinity;
    if (!inGame || confirm(byId("leaving-text").textContent ?? "")) this.leave();
  };

  #close = () => {
    dropNote();
    this.#startAfresh();
    byId("game").hidden = true;
    this.#onLeave();
  };

  /** @param {boolean} asked Only the player may choose a new seat. */
  async #try(asked) {
    const [signal, held] = [this.#startAfresh(), this.#seat];
    if (asked && held) this.#showReconnecting();
    try {
      const seat = (this.#seat = this.#earlier = await (held ? renewSeat(held, signal) : this.#queue(signal)));
      if (this.#entered && seat.client && seat.client !== CLIENT) throw new Problem("replaced");
      this.#note(seat);
      await this.#connect(seat, signal);
    } catch (error) {
      if (signal.aborted) return;
      const problem = Problem.from(error);
      if (!(asked && held && problem.seatGone && problem.retry)) return this.#fail(problem);
      this.#seat = null;
      this.join();
    }
  }

  #startAfresh() {
    this.#rescue.abort();
    this.#attempt.abort();
    return (this.#attempt = new AbortController()).signal;
  }

  /** @param {{ticket: string}} held */
  #note({ ticket }) {
    keepNote({ ticket, wish: this.#wish, address: location.href });
  }

  /** @param {AbortSignal} signal */
  async #queue(signal) {
    const [cancel, wish] = [{ Cancel: this.leave }, this.#wish];
    showWaiting(wish.spectate ? "Finding a game" : "Finding a seat", "", cancel);
    this.#wish = { ...wish, ticket: undefined };
    const room = await this.#roomToReturnTo();
    signal.throwIfAborted();
    return takeSeat(
      { ...wish, room },
      {
        signal,
        onBusy: ({ code, title, message }) =>
          showWaiting(wish.spectate && code === "full" ? "Waiting to watch" : title, `${message} This page keeps trying.`, cancel),
        onQueued: (ticket) => {
          this.#note(ticket);
          showWaiting(...QUEUES[ticket.waits_for](ticket.position), cancel);
        },
      },
    );
  }

  /** A public game's room is asked for only while it has players, or the ticket would start a private one. */
  async #roomToReturnTo() {
    const earlier = this.#earlier;
    if (!earlier || earlier.private) return earlier?.room ?? this.#wish.room;
    const count = (await fetchRoom(earlier.room).catch(() => undefined))?.players.length;
    return count && (this.#wish.spectate || count < this.#world.seats) ? earlier.room : undefined;
  }

  /**
   * @param {Seat} seat
   * @param {AbortSignal} signal
   */
  async #connect(seat, signal) {
    if (this.#lostAt === null) showWaiting("Entering the world", "", { Cancel: this.leave });
    const onFirstFrame = () => {
      this.#rescue.abort();
      this.#lostAt = null;
      this.#entered = true;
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
      onMedia: (media) => game.play(media).then((allowed) => allowed || signal.aborted || this.#fail(new Problem("blocked"))),
      onState: (state) => game.take(state),
      onTrouble: (trouble) => this.#heed(trouble, stream, seat),
      onEnd: (problem) => this.#fail(problem),
    });
    signal.addEventListener("abort", () => stream.close());
    if (seat.seat === null && !seat.playing) this.#awaitPlayers(seat, (this.#rescue = new AbortController()).signal);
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
    const { signal } = (this.#rescue = new AbortController());
    const stalled = pause(STALL_MS - stream.silentMs, signal).catch(() => {});
    if (seat.seat === null) await this.#awaitPlayers(seat, signal);
    if (!signal.aborted) this.#showReconnecting();
    await stalled.then(() => renewSeat(seat, signal)).catch(() => {});
    if (!signal.aborted) this.#fail(new Problem("lost"));
  }

  /**
   * Nothing is sent to a spectator while no player is connected.
   * @param {Seat} seat
   * @param {AbortSignal} signal
   */
  async #awaitPlayers(seat, signal) {
    for (;;) {
      const unanswered = setTimeout(() => signal.aborted || this.#showReconnecting(), RETRY_MS);
      try {
        if ((await renewSeat(seat, signal).finally(() => clearTimeout(unanswered))).playing) return;
        const detail = "The players have left or lost their connection. Unless one comes back soon, the game ends.";
        showWaiting("Nobody is playing", detail, { Leave: this.leave });
        await pause(RETRY_MS, signal);
      } catch (error) {
        return signal.aborted || this.#fail(Problem.from(error));
      }
    }
  }

  /**
   * A game that was running is got back without a click, for as long as the server keeps the seat.
   * @param {Problem} problem
   */
  #fail(problem) {
    const [signal, lostAt, now] = [this.#startAfresh(), this.#lostAt, performance.now()];
    if (problem.seatGone) this.#seat = null;
    if (problem.code === "failed") {
      if (++this.#way < this.#ways.length) return void this.#try(false);
      this.#way = 0;
    }
    const patient = lostAt === null ? problem.code === "lost" : now - lostAt < PATIENCE_MS;
    if (this.#seat && patient && !["replaced", "blocked"].includes(problem.code)) {
      this.#lostAt ??= now;
      this.#showReconnecting();
      pause(lostAt === null ? 0 : RETRY_MS, signal).then(
        () => this.#try(false),
        () => {},
      );
      return;
    }
    this.#lostAt = null;
    this.#show(problem);
  }

  #showReconnecting() {
    const detail = this.#world.recording
      ? "The recorder is not answering. If you stopped it with Ctrl-C, your play is saved and you can close this tab."
      : "The server or your network is not answering. This page keeps trying.";
    showWaiting("Reconnecting", detail, { Leave: this.#leaveIfSure });
  }

  /** @param {Problem} problem */
  #show(problem) {
    if (problem.code !== "replaced") return showProblem(problem, this.join, { [this.#seat ? "Leave" : "Back"]: this.#leaveIfSure });
    yieldNote();
    showProblem(problem, this.join, { Back: this.#close });
  }
}
