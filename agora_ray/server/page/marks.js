/** The signs that stand for bodies and goals on maps. Each has a shape of its own as well as a colour. */

/** @import { Point, World } from "./wire.js" */

const MARKS = {
  you: { colour: "#ffffff", corners: 4, size: 1.35 },
  friend: { colour: "#7fd4ff", corners: 16, size: 0.85 },
  foe: { colour: "#ff6a55", corners: 3, size: 1.1 },
  other: { colour: "#ffd98a", corners: 6, size: 0.9 },
  boss: { colour: "#ff6a55", corners: 10, size: 1.9, dent: 0.5 },
  exit: { colour: "#e6b8ff", corners: 16, size: 1.6, hole: 0.5 },
};

/** @param {World} world Where the rules are learned, nothing says that what is not friendly is a foe. */
export function strangersMark(world) {
  return world.learned_rules ? "other" : "foe";
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {keyof typeof MARKS} name
 * @param {Point} point
 * @param {number} scale
 */
export function drawMark(pen, name, [x, y], scale) {
  const { colour, corners, size, dent, hole } = { dent: 1, hole: 0, ...MARKS[name] };
  pen.beginPath();
  for (const ring of hole ? [1, hole] : [1]) {
    for (let corner = 0; corner < corners; corner++) {
      const [angle, reach] = [(2 * Math.PI * corner) / corners, size * scale * ring * (corner % 2 ? dent : 1)];
      pen[corner ? "lineTo" : "moveTo"](x + reach * Math.sin(angle), y - reach * Math.cos(angle));
    }
    pen.closePath();
  }
  Object.assign(pen, { fillStyle: colour, strokeStyle: "#000", lineWidth: scale * 0.6, lineJoin: "round" });
  pen.stroke();
  pen.fill("evenodd");
}
