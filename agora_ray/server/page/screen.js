/** The game as it is shown: the video, and on each of its frames the overlays for that very frame. */

import { byId } from "./dom.js";
import { Hud } from "./hud.js";
import { Notices } from "./notices.js";
import { Overlay } from "./overlay.js";
import { Timeline } from "./timeline.js";

/** @import { Point, State, World } from "./wire.js" */

const AMBIENCE_MS = 400;

export class GameScreen {
  #video = /** @type {HTMLVideoElement} */ (byId("video"));
  #ambience = /** @type {HTMLCanvasElement} */ (byId("ambience")).getContext("2d");
  #ambienceAt = -Infinity;
  #timeline = new Timeline();
  #notices = new Notices();
  /** @type {State | undefined} */
  #shown;
  #lastEvent = -1;
  #overlay;
  #view;
  #onFirstFrame;
  #signal;

  /**
   * @param {World} world
   * @param {() => void} onFirstFrame
   * @param {AbortSignal} signal Stops drawing, and leaves the last picture up.
   */
  constructor(world, onFirstFrame, signal) {
    this.hud = new Hud(world);
    this.#overlay = new Overlay(world);
    this.#view = world.view;
    this.#onFirstFrame = onFirstFrame;
    this.#signal = signal;
    byId("stage").style.setProperty("--columns", String(world.view[0]));
    byId("stage").style.setProperty("--rows", String(world.view[1]));
  }

  /** @param {MediaStream} media */
  play(media) {
    this.#video.srcObject = media;
    // Shown but clear until the first frame, since browsers may not present the frames of a hidden video.
    byId("game").className = "starting";
    byId("game").hidden = false;
    this.#awaitFrame();
  }

  /** @param {State} state */
  take(state) {
    this.#timeline.add(state);
  }

  /**
   * The character's chest in the window. People point at bodies rather than at feet, so aim is taken from there.
   * @returns {Point | null}
   */
  origin() {
    if (!this.#shown) return null;
    const { you, entities } = this.#shown;
    const height = entities.find(({ slot }) => slot === you.seat)?.height ?? 0;
    const box = this.#video.getBoundingClientRect();
    const scale = box.width / this.#view[0];
    return [box.left + you.screen[0] * scale, box.top + (you.screen[1] - height / 2) * scale];
  }

  #awaitFrame() {
    /** @type {(now: number, frame?: VideoFrameCallbackMetadata) => void} */
    const onFrame = (now, frame) => {
      if (this.#signal.aborted) return;
      this.#awaitFrame();
      const state = this.#timeline.at(frame?.rtpTimestamp);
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
    const before = this.#shown;
    this.#shown = state;
    const events = state.events.filter(({ number }) => number > this.#lastEvent);
    this.#lastEvent = Math.max(this.#lastEvent, ...events.map(({ number }) => number));
    this.#overlay.draw(state, before ? events : []);
    if (state.tick !== before?.tick) {
      this.hud.draw(state);
      this.#notices.draw(state);
    }
    if (this.#ambience && now - this.#ambienceAt > AMBIENCE_MS) {
      // A few pixels of the video, stretched, light the window beside it.
      this.#ambienceAt = now;
      this.#ambience.globalAlpha = before ? 0.25 : 1;
      this.#ambience.drawImage(this.#video, 0, 0, this.#ambience.canvas.width, this.#ambience.canvas.height);
    }
    if (!before) {
      byId("game").classList.remove("starting");
      this.#onFirstFrame();
    }
  }
}
