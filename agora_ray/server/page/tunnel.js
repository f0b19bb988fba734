/** A WebSocket, as a Stream's transport where WebRTC cannot connect. */

import { seatPath } from "./api.js";
import { Problem } from "./problems.js";
import { Projector } from "./projector.js";

/** @import { Codec } from "./projector.js" */
/** @import { Counts, Hearing } from "./stream.js" */
/** @import { Seat, World } from "./wire.js" */

export class Tunnel {
  patienceMs = 30_000;
  /** @type {WebSocket | undefined} */
  #socket;
  #bytes = 0;
  #hearing;
  #codec;
  #projector;

  /**
   * @param {Hearing} hearing
   * @param {World} world
   * @param {Codec} codec
   */
  constructor(hearing, world, codec) {
    this.#hearing = hearing;
    this.#codec = codec;
    this.#projector = new Projector(world, codec, () =>
      hearing.onClose(new Problem(this.#projector.frames ? "lost" : "failed")),
    );
  }

  /** @param {Seat} seat */
  async open(seat) {
    const address = new URL(seatPath(seat.socket_url), location.href);
    const socket = (this.#socket = new WebSocket(address.href.replace("http", "ws")));
    socket.binaryType = "arraybuffer";
    socket.onopen = () => socket.send(JSON.stringify({ token: seat.token, codec: this.#codec.name }));
    socket.onclose = () => this.#hearing.onClose();
    socket.onmessage = ({ data }) =>
      typeof data === "string" ? this.#hearing.onClose(new Problem("lost")) : this.#take(new Uint8Array(data));
    this.#hearing.onMedia(this.#projector.media);
  }

  /** @param {string} text */
  send(text) {
    if (this.#bytes && this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(text);
  }

  close() {
    this.#socket?.close();
    this.#projector.close();
  }

  /** @returns {Promise<Counts>} */
  async count() {
    const [codec, frames, bytes] = [this.#codec.label, this.#projector.frames, this.#bytes];
    return { transport: "WebSocket", codec, roundTripMs: null, frames, bytes, packets: 0, lost: 0 };
  }

  /** @param {Uint8Array} message A line of JSON, and then the frames that it lists. */
  #take(message) {
    if (!this.#bytes) this.#hearing.onOpen();
    this.#bytes += message.length;
    let end = message.indexOf(10) + 1;
    /** @type {{mark: string, state?: import("./wire.js").State, frames?: {bytes: number, key: boolean}[]}} */
    const { mark, state, frames } = JSON.parse(new TextDecoder().decode(message.subarray(0, end)));
    this.#socket?.send(new TextEncoder().encode(mark));
    if (!state || !frames) return;
    this.#projector.show(frames.map(({ bytes, key }) => ({ key, data: message.subarray(end, (end += bytes)) })));
    this.#hearing.onState(state);
  }
}
