/** One WebRTC connection to a seat: video and state in, input out. Reconnecting takes a new Stream. */

import { sendOffer } from "./api.js";
import { Problem } from "./problems.js";

/** @import { Input, Seat, State } from "./wire.js" */

const GATHER_MS = 1000;
const CHECK_MS = 500;
// Counted in checks rather than by the clock, so that a stall of the page itself is not blamed on the network.
const CHECKS_WITHOUT_STATE = { connecting: 24, starting: 120, playing: 6 };
const CHECKS_TO_FREEZE = 6;

/**
 * @typedef {object} Listener
 * @property {(media: MediaStream) => void} onMedia
 * @property {(state: State) => void} onState
 * @property {(frozen: boolean) => void} onFrozen
 * @property {(problem: Problem) => void} onEnd Not called after `close`.
 */

/** Throws if this browser cannot play the game at all. */
export function checkBrowser() {
  if (!window.RTCPeerConnection || !window.RTCRtpReceiver) throw new Problem("no-webrtc");
  const codecs = RTCRtpReceiver.getCapabilities?.("video")?.codecs;
  if (codecs && !codecs.some((codec) => codec.mimeType.toLowerCase() === "video/h264")) throw new Problem("no-h264");
}

export class Stream {
  #peer = new RTCPeerConnection({ bundlePolicy: "max-bundle" });
  #receiver = this.#peer.addTransceiver("video", { direction: "recvonly" }).receiver;
  #input = this.#channel("input");
  #listener;
  #seq = 0;
  #timer = 0;
  /** @type {keyof typeof CHECKS_WITHOUT_STATE} A connection is `starting` while the server makes its world. */
  #phase = "connecting";
  #frames = 0;
  #checksWithoutFrame = 0;
  #checksWithoutState = 0;

  /** @param {Listener} listener */
  constructor(listener) {
    this.#listener = listener;
    // The second name is the one that older Chromium knows.
    Object.assign(this.#receiver, { jitterBufferTarget: 0, playoutDelayHint: 0 });
    this.#channel("state").onmessage = ({ data }) => {
      this.#phase = "playing";
      this.#checksWithoutState = 0;
      const state = JSON.parse(data);
      if (state.reconnect) this.#end();
      else listener.onState(state);
    };
    this.#input.onopen = () => {
      if (this.#phase === "connecting") this.#phase = "starting";
    };
    this.#input.onclose = () => this.#end();
    this.#peer.onconnectionstatechange = () => this.#peer.connectionState === "failed" && this.#end();
  }

  /**
   * @param {Seat} seat
   * @returns {Promise<string | null>} The connection's address, even if the stream was closed meanwhile.
   */
  async open(seat) {
    this.#peer.setConfiguration({ ...this.#peer.getConfiguration(), iceServers: seat.ice_servers });
    const gathered = new Promise((resolve) => {
      this.#peer.onicecandidate = ({ candidate }) => candidate || resolve(null);
      setTimeout(resolve, GATHER_MS);
    });
    await this.#peer.setLocalDescription();
    await gathered;
    if (this.#closed) return null;
    const { answer, location } = await sendOffer(seat, this.#peer.localDescription?.sdp ?? "");
    if (this.#closed) return location;
    await this.#peer.setRemoteDescription({ type: "answer", sdp: alsoAt(window.location.hostname, answer) });
    this.#listener.onMedia(new MediaStream([this.#receiver.track]));
    this.#timer = setInterval(() => this.#check(), CHECK_MS);
    return location;
  }

  /** @param {Input} input */
  send(input) {
    if (this.#input.readyState === "open") this.#input.send(JSON.stringify({ seq: ++this.#seq, ...input }));
  }

  close() {
    clearInterval(this.#timer);
    this.#peer.close();
  }

  get #closed() {
    return this.#peer.signalingState === "closed";
  }

  /** @param {string} label */
  #channel(label) {
    return this.#peer.createDataChannel(label, { ordered: false, maxRetransmits: 0 });
  }

  #end() {
    if (this.#closed) return;
    this.close();
    this.#listener.onEnd(new Problem(this.#phase === "connecting" ? "failed" : "lost"));
  }

  async #check() {
    if (++this.#checksWithoutState > CHECKS_WITHOUT_STATE[this.#phase]) return this.#end();
    if (this.#phase !== "playing") return;
    // Decoded frames rather than shown ones, since a hidden tab shows none.
    let frames = 0;
    (await this.#receiver.getStats()).forEach((report) => (frames += report.framesDecoded ?? 0));
    if (this.#closed) return;
    const wasFrozen = this.#checksWithoutFrame >= CHECKS_TO_FREEZE;
    this.#checksWithoutFrame = frames > this.#frames ? 0 : this.#checksWithoutFrame + 1;
    this.#frames = frames;
    const frozen = this.#checksWithoutFrame >= CHECKS_TO_FREEZE;
    if (frozen !== wasFrozen) this.#listener.onFrozen(frozen);
  }
}

/**
 * A cloud machine knows only its private address. So each of its ports is also tried at the address of this page.
 * @param {string} host
 * @param {string} answer
 */
function alsoAt(host, answer) {
  if (!/^\d+(\.\d+){3}$/.test(host)) return answer;
  return answer.replace(/^a=candidate:(\S+) (1 udp \d+) ([\d.]+) (\d+ typ host)\r\n/gm, (line, id, rank, address, port) =>
    address === host ? line : `${line}a=candidate:${id.slice(1)} ${rank} ${host} ${port}\r\n`,
  );
}
