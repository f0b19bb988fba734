/** The video, which for each of its frames finds the state that it shows. */

import { byId } from "./dom.js";
import { recall, remember } from "./memory.js";
import { Timeline } from "./timeline.js";
import { Upscaler } from "./upscaler.js";

/** @import { Point, State, World } from "./wire.js" */

const AMBIENCE_MS = 400;

/** @type {Upscaler | undefined} One for the page's life, like the context of its canvas. */
let upscaler;

/** Call it inside a tap. An iPhone in Low Power Mode plays only a video element that has been asked to in one. */
export function allowVideo() {
  /** @type {HTMLVideoElement} */ (byId("video")).play().catch(() => {});
}

export class GameScreen {
  /** @type {State | undefined} */
  shown;
  upscaler = (upscaler ??= new Upscaler(/** @type {HTMLCanvasElement} */ (byId("sharp"))));
  #video = /** @type {HTMLVideoElement} */ (byId("video"));
  #ambience = /** @type {HTMLCanvasElement} */ (byId("ambience")).getContext("2d");
  #ambienceAt = -Infinity;
  #sharp = recall("sharp", true);
  #view;
  #onFrame;
  #signal;

  /**
   * @param {World} world
   * @param {number} zoom The atlas's.
   * @param {(state: State, before: State | undefined) => void} onFrame
   * @param {AbortSignal} signal Stops drawing, and leaves the last picture up.
   */
  constructor(world, zoom, onFrame, signal) {
    this.timeline = new Timeline(world, zoom);
    this.#view = world.view;
    this.#onFrame = onFrame;
    this.#signal = signal;
    byId("game").style.setProperty("--columns", String(world.view[0]));
    byId("game").style.setProperty("--rows", String(world.view[1]));
  }

  get sharp() {
    return this.#sharp;
  }

  set sharp(sharp) {
    remember("sharp", (this.#sharp = sharp));
  }

  /**
   * @param {MediaStream} media
   * @returns {Promise<boolean>} False if the browser wants a tap first.
   */
  play(media) {
    const game = byId("game");
    this.#video.srcObject = media;
    // Shown but clear until the first frame, since browsers may not present the frames of a hidden video.
    if (game.hidden) game.classList.add("starting");
    game.hidden = false;
    this.#awaitFrame();
    return this.#video.play().then(
      () => true,
      ({ name }) => name !== "NotAllowedError",
    );
  }

  /** @type {(point: Point) => Point} From the window's pixels to the view's. */
  toView([x, y]) {
    const { left, top, width } = this.#video.getBoundingClientRect();
    return [((x - left) * this.#view[0]) / width, ((y - top) * this.#view[0]) / width];
  }

  #awaitFrame() {
    /** @type {(now: number, frame?: VideoFrameCallbackMetadata) => void} */
    const onFrame = (now, frame) => {
      if (this.#signal.aborted) return;
      this.#awaitFrame();
      const state = this.timeline.at(frame?.rtpTimestamp);
      if (state && this.#video.videoWidth) this.#draw(state, now);
    };
    if (this.#video.requestVideoFrameCallback) this.#video.requestVideoFrameCallback(onFrame);
    else requestAnimationFrame(onFrame);
  }

  /**
   * @param {State} state
   * @param {number} now
   */
  #draw(state, now) {
    const before = this.shown;
    this.shown = state;
    if (!before) byId("game").classList.remove("starting");
    this.upscaler.draw(this.#sharp ? this.#video : null, this.#view);
    if (this.#ambience && now - this.#ambienceAt > AMBIENCE_MS) {
      // A few pixels of the video, stretched, light the window beside it.
      this.#ambienceAt = now;
      this.#ambience.globalAlpha = before ? 0.25 : 1;
      this.#ambience.drawImage(this.#video, 0, 0, this.#ambience.canvas.width, this.#ambience.canvas.height);
    }
    this.#onFrame(state, before);
  }
}
