/** Every sound, as the notes that make it. */

/**
 * @typedef {object} Note It starts loud and dies away.
 * @property {OscillatorType | "noise"} wave Noise is filtered round the pitch.
 * @property {number} pitch In hertz.
 * @property {number} [to] The pitch that it slides to.
 * @property {number} [delay] In seconds, like `length`.
 * @property {number} length
 * @property {number} gain
 */

/**
 * One after another, the last held longer.
 * @param {number[]} steps Semitones above middle C.
 * @param {number} beat
 * @param {number} gain
 * @returns {Note[]}
 */
function melody(steps, beat, gain) {
  return steps.map((step, index) => ({
    wave: "triangle",
    pitch: 261.63 * 2 ** (step / 12),
    delay: index * beat,
    length: beat * (index === steps.length - 1 ? 7 : 3),
    gain,
  }));
}

/** @satisfies {Record<string, Note[]>} */
export const TUNES = {
  attack: [{ wave: "noise", pitch: 2600, to: 700, length: 0.16, gain: 0.45 }],
  ability: [
    { wave: "noise", pitch: 500, to: 3200, length: 0.4, gain: 0.55 },
    { wave: "triangle", pitch: 220, to: 660, length: 0.35, gain: 0.25 },
  ],
  hit: [
    { wave: "noise", pitch: 1400, to: 500, length: 0.09, gain: 0.6 },
    { wave: "sine", pitch: 240, to: 90, length: 0.12, gain: 0.5 },
  ],
  hurt: [
    { wave: "sawtooth", pitch: 170, to: 70, length: 0.22, gain: 0.3 },
    { wave: "noise", pitch: 450, length: 0.14, gain: 0.7 },
  ],
  heal: melody([16, 19, 24], 0.06, 0.18),
  death: [
    { wave: "square", pitch: 300, to: 55, length: 0.35, gain: 0.14 },
    { wave: "noise", pitch: 900, to: 150, length: 0.4, gain: 0.5 },
  ],
  arrival: melody([0, 7, 12], 0.14, 0.25),
  "next game": melody([0, 7, 12], 0.09, 0.25),
  fall: melody([7, 3, 0, -5], 0.22, 0.4),
  rise: melody([0, 4, 7, 12], 0.08, 0.3),
  victory: [...melody([7, 12, 16, 19, 16, 24], 0.16, 0.35), ...melody([-12, -5, 0], 0.4, 0.3)],
  portal: [{ wave: "noise", pitch: 200, to: 5000, length: 1.4, gain: 0.6 }, ...melody([0, 7, 14, 21, 28], 0.11, 0.22)],
  joined: melody([12, 19], 0.09, 0.2),
  left: melody([19, 12], 0.09, 0.15),
  "friend fell": melody([3, -2], 0.16, 0.25),
};
