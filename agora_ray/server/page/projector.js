/** Turns the frames that come over a WebSocket into a MediaStream, a tick apart. */

/** @import { World } from "./wire.js" */
/** @typedef {{name: string, label: string, config?: VideoDecoderConfig}} Codec */
/** @typedef {{key: boolean, data: Uint8Array}} Frame */

/** @type {Codec[]} */
const CODECS = [
  { name: "h264", label: "H.264", config: { codec: "avc1.42E01F", optimizeForLatency: true } },
  { name: "vp8", label: "VP8", config: { codec: "vp8", optimizeForLatency: true } },
  { name: "jpeg", label: "JPEG" }, // A page served over plain HTTP has no video decoder.
];

/** Those that this browser decodes, best first. */
export async function decodableCodecs() {
  const checks = CODECS.map(
    async ({ config }) => !config || (await window.VideoDecoder?.isConfigSupported(config))?.supported,
  );
  const works = await Promise.all(checks);
  return CODECS.filter((_, index) => works[index]);
}

export class Projector {
  frames = 0;
  /** @type {Frame[]} */
  #waiting = [];
  #timer = 0;
  #stamp = 0;
  #stills = Promise.resolve();
  #decoder;
  #pen;
  #tickMs;
  #onError;

  /**
   * @param {World} world
   * @param {Codec} codec
   * @param {() => void} onError
   */
  constructor(world, { config }, onError) {
    const canvas = Object.assign(document.createElement("canvas"), { width: world.view[0], height: world.view[1] });
    this.#pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { alpha: false }));
    this.media = canvas.captureStream();
    this.#tickMs = 1000 / world.tick_rate;
    this.#onError = onError;
    if (!config) return;
    this.#decoder = new VideoDecoder({ output: (picture) => this.#draw(picture), error: onError });
    this.#decoder.configure(config);
  }

  /** @param {Frame[]} frames One update's. Whatever is left of the last one goes at once. */
  show(frames) {
    clearTimeout(this.#timer);
    for (const frame of this.#waiting) this.#decode(frame);
    this.#waiting = frames;
    this.#next();
  }

  close() {
    clearTimeout(this.#timer);
    if (this.#decoder?.state === "configured") this.#decoder.close();
  }

  #next() {
    this.#decode(/** @type {Frame} */ (this.#waiting.shift()));
    if (this.#waiting.length) this.#timer = setTimeout(() => this.#next(), this.#tickMs);
  }

  /** @param {Frame} frame */
  #decode({ key, data }) {
    if (!this.#decoder) {
      const decode = () => createImageBitmap(new Blob([data], { type: "image/jpeg" }));
      this.#stills = this.#stills.then(decode).then((picture) => this.#draw(picture), this.#onError);
    } else if (this.#decoder.state === "configured") {
      const timestamp = Math.round((this.#stamp += 1000 * this.#tickMs));
      this.#decoder.decode(new EncodedVideoChunk({ type: key ? "key" : "delta", timestamp, data }));
    }
  }

  /** @param {VideoFrame | ImageBitmap} picture */
  #draw(picture) {
    const { width, height } = this.#pen.canvas;
    this.#pen.drawImage(picture, 0, 0, width, height); // It may have come at half size.
    picture.close();
    this.frames++;
  }
}
