/** Makes the game's sound from its events and news. The stream itself is silent. */

import { recall, remember } from "./memory.js";
import { TUNES } from "./tunes.js";

/** @import { News } from "./news.js" */
/** @import { Note } from "./tunes.js" */
/** @import { State, World, WorldEvent } from "./wire.js" */

const VOLUME = 0.5;
const OTHERS = 0.35; // The loudness of what the player has no part in.

/** @type {{context: AudioContext, out: GainNode, noise: AudioBuffer} | undefined} One for the page's life. */
let studio;

export class Sound {
  #on = recall("sound", true);
  /** @type {Map<number, number>} By slot, from -1 on the left to 1. Kept, since the dead are in no state. */
  #sides = new Map();
  #width;
  #learned;

  /**
   * @param {World} world
   * @param {AbortSignal} signal
   */
  constructor(world, signal) {
    this.#width = world.view[0];
    this.#learned = world.learned_rules;
    // Browsers let sound start only once the player has done something, which after a reload is yet to come.
    for (const type of ["keydown", "pointerup"]) addEventListener(type, () => this.#wake(), { signal });
    if (navigator.userActivation?.hasBeenActive) this.#wake();
  }

  get on() {
    return this.#on;
  }

  set on(on) {
    remember("sound", (this.#on = on));
    if (studio) studio.out.gain.value = on ? VOLUME : 0;
    this.#wake();
  }

  /**
   * @param {State} state
   * @param {WorldEvent[]} events
   * @param {News[]} news
   */
  play({ you, entities }, events, news) {
    const before = this.#sides;
    this.#sides = new Map(entities.map(({ slot, screen }) => [slot, (2 * screen[0]) / this.#width - 1]));
    if (!this.#on || studio?.context.state !== "running") return;
    /** @type {Map<keyof typeof TUNES, {gain: number, side: number}>} Blows that land together are heard as one. */
    const cues = new Map(news.map(({ type }) => [type, { gain: 1, side: 0 }]));
    for (const event of events) {
      if (this.#learned && event.slot !== you.seat) continue; // A coin that is taken would sound like a death.
      const [tune, side] = [tuneOf(event, you.seat), this.#sides.get(event.slot) ?? before.get(event.slot)];
      const gain = [event.slot, event.by].includes(you.seat) ? 1 : side === undefined ? 0 : OTHERS;
      if (tune && gain > (cues.get(tune)?.gain ?? 0)) cues.set(tune, { gain, side: side ?? 0 });
    }
    for (const [tune, { gain, side }] of cues) for (const note of TUNES[tune]) strike(studio, note, gain, side);
  }

  #wake() {
    if (!this.#on || !window.AudioContext) return;
    studio ??= buildStudio();
    if (studio.context.state !== "running") studio.context.resume().catch(() => {});
  }
}

/**
 * @param {WorldEvent} event
 * @param {number} seat
 * @returns {keyof typeof TUNES | undefined}
 */
function tuneOf({ type, slot, value }, seat) {
  if (type === "ability") return value ? "ability" : "attack";
  if (type === "hit") return slot === seat ? "hurt" : "hit";
  if (type === "heal" || (type === "death" && slot !== seat)) return type;
}

function buildStudio() {
  const context = new AudioContext();
  const out = new GainNode(context, { gain: VOLUME });
  out.connect(context.createDynamicsCompressor()).connect(context.destination);
  const noise = context.createBuffer(1, context.sampleRate, context.sampleRate);
  noise.getChannelData(0).set(Float32Array.from({ length: noise.length }, () => 2 * Math.random() - 1));
  return { context, out, noise };
}

/**
 * @param {NonNullable<typeof studio>} studio
 * @param {Note} note
 * @param {number} loudness
 * @param {number} side
 */
function strike({ context, out, noise }, { wave, pitch, to = pitch, delay = 0, length, gain }, loudness, side) {
  const start = context.currentTime + delay;
  const envelope = new GainNode(context, { gain: 0 });
  envelope.gain.setValueAtTime(0, start).linearRampToValueAtTime(gain * loudness, start + 0.008);
  envelope.gain.exponentialRampToValueAtTime(0.002, start + length);
  const tuned =
    wave === "noise"
      ? new BiquadFilterNode(context, { type: "bandpass" })
      : new OscillatorNode(context, { type: wave });
  tuned.frequency.setValueAtTime(pitch, start).exponentialRampToValueAtTime(to, start + length);
  const source =
    tuned instanceof OscillatorNode ? tuned : new AudioBufferSourceNode(context, { buffer: noise, loop: true });
  if (source !== tuned) source.connect(tuned);
  tuned
    .connect(envelope)
    .connect(new StereoPannerNode(context, { pan: side * 0.6 }))
    .connect(out);
  source.start(start);
  source.stop(start + length);
}
