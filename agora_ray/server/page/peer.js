/** A WebRTC connection, as a Stream's transport. */

import { sendOffer } from "./api.js";
import { Problem } from "./problems.js";

/** @import { Counts, Hearing } from "./stream.js" */
/** @import { Seat } from "./wire.js" */

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[?::1\]?)$/;

export class Peer {
  /** How long it may take to connect, once the server has answered. A WebSocket is tried after that. */
  patienceMs = 5000;
  #peer = new RTCPeerConnection({ bundlePolicy: "max-bundle" });
  #receiver = this.#peer.addTransceiver("video", { direction: "recvonly" }).receiver;
  #input = this.#channel("input");
  #hearing;

  /** Whether this browser has WebRTC with a codec that the server sends. */
  static available() {
    if (!window.RTCPeerConnection || !window.RTCRtpReceiver || !window.DecompressionStream) return false;
    return RTCRtpReceiver.getCapabilities("video")?.codecs.some(({ mimeType }) => /\/(h264|vp8)$/i.test(mimeType));
  }

  /** @param {Hearing} hearing */
  constructor(hearing) {
    this.#hearing = hearing;
    // The second name is the one that older Chromium knows.
    Object.assign(this.#receiver, { jitterBufferTarget: 0, playoutDelayHint: 0 });
    const states = Object.assign(this.#channel("state", "deflate"), { binaryType: "arraybuffer" });
    states.onmessage = async ({ data }) => {
      const state = await inflated(data);
      if (this.#peer.signalingState !== "closed") hearing.onState(state);
    };
    this.#input.onopen = hearing.onOpen;
    this.#input.onclose = () => hearing.onClose();
    this.#peer.onconnectionstatechange = () => this.#peer.connectionState === "failed" && hearing.onClose();
  }

  /** @param {Seat} seat */
  async open(seat) {
    this.#peer.setConfiguration({ ...this.#peer.getConfiguration(), iceServers: seat.ice_servers });
    // The server ignores an offer's candidates, so there are none to wait for.
    await this.#peer.setLocalDescription();
    const answer = await sendOffer(seat, this.#peer.localDescription?.sdp ?? "");
    if (this.#peer.signalingState === "closed") return;
    // Such a server is behind a proxy or a tunnel, and its addresses would lead to the player's own machine.
    const hidden = [...answer.matchAll(/ udp \d+ (\S+) /g)].every(([, address]) => LOOPBACK.test(address));
    if (hidden && !LOOPBACK.test(location.hostname)) throw new Problem("failed");
    await this.#peer.setRemoteDescription({ type: "answer", sdp: alsoAt(location.hostname, answer) });
    this.#hearing.onMedia(new MediaStream([this.#receiver.track]));
  }

  /** @param {string} text */
  send(text) {
    if (this.#input.readyState === "open") this.#input.send(text);
  }

  close() {
    this.#peer.close();
  }

  /** @returns {Promise<Counts>} */
  async count() {
    const reports = await this.#peer.getStats();
    const all = [...reports.values()];
    const video = all.find(({ type }) => type === "inbound-rtp") ?? {};
    // Firefox marks the pair itself.
    const chosen = all.find(({ type }) => type === "transport")?.selectedCandidatePairId;
    const pair = all.find(({ id, selected }) => id === chosen || selected) ?? {};
    const local = reports.get(pair.localCandidateId);
    return {
      transport: local?.candidateType === "relay" || local?.relayProtocol ? "WebRTC through TURN" : "WebRTC",
      codec: reports.get(video.codecId)?.mimeType.replace("video/", "").replace("H264", "H.264") ?? null,
      roundTripMs: pair.currentRoundTripTime === undefined ? null : 1000 * pair.currentRoundTripTime,
      frames: video.framesDecoded ?? 0,
      bytes: video.bytesReceived ?? 0,
      packets: video.packetsReceived ?? 0,
      // A packet that was sent again and came does not count as lost there, but the link did lose it.
      lost: (video.packetsLost ?? 0) + (video.retransmittedPacketsReceived ?? 0),
    };
  }

  /** @param {string} label */
  #channel(label, protocol = "") {
    return this.#peer.createDataChannel(label, { ordered: false, maxRetransmits: 0, protocol });
  }
}

/** @param {ArrayBuffer} data JSON in zlib's format. */
function inflated(data) {
  return new Response(new Response(data).body?.pipeThrough(new DecompressionStream("deflate"))).json();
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
