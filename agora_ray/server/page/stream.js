/** One connection to a seat, by any transport: it numbers inputs, and notices what has stopped. */

import { Peer } from "./peer.js";
import { Problem } from "./problems.js";
import { decodableCodecs } from "./projector.js";
import { Tunnel } from "./tunnel.js";

/** @import { Figures, Input, Seat, State, World } from "./wire.js" */

/**
 * @typedef {object} Hearing What a transport tells its Stream.
 * @property {(media: MediaStream) => void} onMedia
 * @property {() => void} onOpen
 * @property {(state: State) => void} onState
 * @property {(problem?: Problem) => void} onClose
 *
 * @typedef {Record<"frames" | "bytes" | "packets" | "lost", number>} Totals
 * @typedef {Pick<Figures, "transport" | "codec" | "roundTripMs"> & Totals} Counts
 * @typedef {(hearing: Hearing) => Peer | Tunnel} Way
 * @typedef {"silent" | "frozen" | null} Trouble Nothing comes; or states come, but no picture.
 *
 * @typedef {object} Listener
 * @property {(media: MediaStream) => void} onMedia
 * @property {(state: State) => void} onState
 * @property {(trouble: Trouble) => void} onTrouble Called when it changes.
 * @property {(problem: Problem) => void} onEnd Not called after `close`.
 */

const CHECK_MS = 250;
const START_MS = 60_000; // For the server to make a world.
const SILENT_MS = 1500;
const DEAF_MS = 1500; // After an outage, a data channel may wait for seconds more before it sends again.
const [FROZEN_MS, BROKEN_MS] = [1500, 5000];
const LONGEST_UPDATE_MS = 400; // In a slower world, all of these waits grow in proportion.
const KEPT = 8; // Checks that the figures span.
const REMEMBERED = 200; // Inputs.

/**
 * The ways in which this browser can connect, best first.
 * @param {World} world
 * @returns {Promise<Way[]>}
 */
export async function findWays(world) {
  /** @type {Way[]} */
  const tunnels = (await decodableCodecs()).map((codec) => (hearing) => new Tunnel(hearing, world, codec));
  return Peer.available() ? [(hearing) => new Peer(hearing), ...tunnels] : tunnels;
}

export class Stream {
  /** @type {"connecting" | "starting" | "playing" | "closed"} It is `starting` while the server makes its world. */
  #phase = "connecting";
  /** Milliseconds without each. They grow by checks, so that a stall of the page is not blamed on the network. */
  #without = { state: 0, frame: 0, ack: 0 };
  /** @type {Trouble} */
  #trouble = null;
  /** @type {(Counts & {time: number})[]} */
  #counts = [];
  /** @type {Map<number, number>} When each unacknowledged input was sent. */
  #sent = new Map();
  /** @type {number | null} */
  #inputMs = null;
  #seq = 0;
  #timer = 0;
  #slowness;
  #listener;
  #transport;

  /**
   * @param {Way} way
   * @param {World} world
   * @param {Listener} listener
   */
  constructor(way, world, listener) {
    this.#slowness = Math.max(2000 / world.tick_rate / LONGEST_UPDATE_MS, 1);
    this.#listener = listener;
    this.#transport = way({
      onMedia: listener.onMedia,
      onOpen: () => this.#phase === "connecting" && (this.#phase = "starting"),
      onState: (state) => this.#take(state),
      onClose: (problem) => this.#end(problem),
    });
  }

  get silentMs() {
    return this.#without.state;
  }

  /** @param {Seat} seat */
  async open(seat) {
    await this.#transport.open(seat);
    if (this.#phase !== "closed") this.#timer = setInterval(() => this.#check(), CHECK_MS);
  }

  /**
   * @param {Partial<Input> & {watch?: number}} input
   * @returns {number} Its `seq`.
   */
  send(input) {
    this.#transport.send(JSON.stringify({ seq: ++this.#seq, ...input }));
    this.#sent.set(this.#seq, performance.now());
    this.#sent.delete(this.#seq - REMEMBERED);
    return this.#seq;
  }

  close() {
    this.#phase = "closed";
    clearInterval(this.#timer);
    this.#transport.close();
  }

  /** @returns {Promise<Figures>} */
  async figures() {
    const last = { ...(await this.#transport.count()), time: performance.now() };
    const first = this.#counts[0] ?? last;
    const gained = (/** @type {keyof Totals | "time"} */ key) => last[key] - first[key];
    const share = (/** @type {number} */ part, /** @type {number} */ whole) => (whole > 0 ? part / whole : null);
    return {
      transport: last.transport,
      codec: last.codec,
      fps: share(1000 * gained("frames"), gained("time")),
      kbps: share(8 * gained("bytes"), gained("time")),
      loss: share(Math.max(gained("lost"), 0), gained("packets")),
      roundTripMs: last.roundTripMs,
      inputMs: this.#inputMs,
    };
  }

  /** @param {State} state */
  #take(state) {
    if (this.#phase === "closed") return;
    this.#phase = "playing";
    this.#without.state = 0;
    if (this.#trouble === "silent") this.#report(null);
    const sent = this.#sent.get(state.ack);
    if (sent !== undefined) {
      const took = performance.now() - sent;
      this.#inputMs = 0.9 * (this.#inputMs ?? took) + 0.1 * took;
      this.#without.ack = 0;
      for (const seq of this.#sent.keys()) if (seq <= state.ack) this.#sent.delete(seq);
    }
    if (state.reconnect) this.#end(new Problem("lost"));
    else this.#listener.onState(state);
  }

  /** @param {Problem} [problem] By default it depends on whether this way has shown that it works. */
  #end(problem) {
    if (this.#phase === "closed") return;
    const blind = this.#trouble === "frozen" && !this.#counts.at(-1)?.frames;
    const worked = this.#phase !== "connecting" && !blind;
    this.close();
    this.#listener.onEnd(problem ?? new Problem(worked ? "lost" : "failed"));
  }

  /** @param {Trouble} trouble */
  #report(trouble) {
    if (trouble !== this.#trouble) this.#listener.onTrouble((this.#trouble = trouble));
  }

  async #check() {
    const without = this.#without;
    without.state += this.#phase === "playing" ? CHECK_MS / this.#slowness : CHECK_MS;
    if (this.#phase !== "playing") {
      if (without.state > (this.#phase === "starting" ? START_MS : this.#transport.patienceMs)) this.#end();
      return;
    }
    if (without.state >= SILENT_MS) {
      without.frame = without.ack = 0;
      return this.#report("silent");
    }
    const counts = await this.#transport.count().catch(() => null); // It fails if the transport closes meanwhile.
    if (!counts || this.#phase !== "playing") return;
    const moved = counts.frames > (this.#counts.at(-1)?.frames ?? 0);
    if (this.#counts.push({ ...counts, time: performance.now() }) > KEPT) this.#counts.shift();
    // Only time in which states came counts against the rest. A hidden tab need not decode.
    const passed = without.state <= CHECK_MS ? CHECK_MS / this.#slowness : 0;
    without.frame = moved || document.hidden ? 0 : without.frame + passed;
    without.ack = this.#sent.size > 1 ? without.ack + passed : 0;
    if (without.frame >= BROKEN_MS || without.ack >= DEAF_MS) this.#end();
    else this.#report(without.frame >= FROZEN_MS ? "frozen" : null);
  }
}
