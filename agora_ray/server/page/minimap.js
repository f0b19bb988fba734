/** The level, or of a large one the part around the player, turned as the picture is, with those who matter on it. */

import { byId, freshPen } from "./dom.js";
import { FEW_PLAYERS } from "./hud.js";
import { drawMark, strangersMark } from "./marks.js";
import { minus } from "./points.js";

/** @import { Atlas } from "./atlas.js" */
/** @import { Point, State, World } from "./wire.js" */

const WIDTH = 100; // In the pen's units.
const MARK = 2.6;
const MARGIN = 4; // For a mark on the edge.
const MOST = 40; // Tiles to a side.

export class Minimap {
  #canvas = /** @type {HTMLCanvasElement} */ (byId("minimap"));
  /** A pixel for each tile. */
  #ground = document.createElement("canvas");
  /** The atlas's version and the corner that it was painted for. */
  #painted = "";
  #side;
  #stranger;
  #atlas;
  /** From tiles to the pen's units. */
  #placing;

  /**
   * @param {World} world
   * @param {Atlas} atlas
   */
  constructor(world, atlas) {
    this.#canvas.hidden = Boolean(world.camera) || !atlas.size; // The picture shows as much.
    this.#stranger = strangersMark(world);
    const side = (this.#side = Math.min(atlas.size, MOST));
    const [[a, b], [c, d]] = atlas.projection;
    const [wide, tall] = [Math.abs(a) + Math.abs(c), Math.abs(b) + Math.abs(d)];
    // Less squashed than the picture, which would leave it little height.
    const aspect = Math.sqrt(wide / tall);
    const [across, down] = [(WIDTH - 2 * MARGIN) / wide, (WIDTH / aspect - 2 * MARGIN) / tall];
    const middle = side / 2;
    this.#placing = new DOMMatrix([a * across, b * down, c * across, d * down, WIDTH / 2, WIDTH / aspect / 2])
      .scale(1 / side)
      .translate(-middle, -middle);
    this.#canvas.style.aspectRatio = String(aspect);
    this.#canvas.classList.toggle("upright", atlas.upright);
    this.#ground.width = this.#ground.height = side;
    this.#atlas = atlas;
  }

  /** @param {State} state */
  draw(state) {
    if (this.#canvas.hidden) return;
    const [{ you, party, goal, entities }, side] = [state, this.#side];
    const corner = /** @type {Point} */ (
      you.position.map((along) => clamped(Math.floor(along - side / 2), this.#atlas.size - side))
    );
    this.#paintGround(corner);
    const pen = freshPen(this.#canvas, WIDTH);
    pen.save();
    pen.setTransform(pen.getTransform().multiply(this.#placing));
    Object.assign(pen, { imageSmoothingEnabled: false, strokeStyle: "#b8924f", lineWidth: side / 70 });
    pen.drawImage(this.#ground, 0, 0);
    pen.strokeRect(0, 0, side, side);
    pen.restore();

    /** @type {(name: Parameters<typeof drawMark>[1], point: Point, scale?: number) => void} */
    const mark = (name, point, scale = MARK) => {
      const [x, y] = minus(point, corner).map((along) => clamped(along, side));
      const placed = this.#placing.transformPoint({ x, y });
      drawMark(pen, name, [placed.x, placed.y], scale);
    };
    if (goal) mark(goal.health === undefined ? "exit" : "boss", goal.position);
    for (const { seat, alive, position } of party)
      if (alive && seat !== you.seat) mark("friend", position, party.length > FEW_PLAYERS ? MARK * 0.55 : MARK);
    for (const body of entities)
      if (!body.friendly) mark(this.#stranger, this.#atlas.toGround(state, body.screen), MARK * 0.7);
    mark("you", you.position);
  }

  /** @param {Point} corner */
  #paintGround([left, top]) {
    const [pen, side, wanted] = [this.#ground.getContext("2d"), this.#side, String([this.#atlas.version, left, top])];
    if (!pen || this.#painted === wanted) return;
    this.#painted = wanted;
    for (let cell = 0; cell < side ** 2; cell++) {
      const [x, y] = [cell % side, Math.floor(cell / side)];
      const tile = this.#atlas.at([left + x, top + y]);
      pen.fillStyle = tile?.colour ?? "#17131f";
      pen.fillRect(x, y, 1, 1);
      // What blocks the way is darker, whatever its colour.
      pen.fillStyle = `rgb(8 5 12 / ${tile?.half ? 45 : 8}%)`;
      pen.fillRect(x, y, 1, 1);
    }
  }
}

/** @type {(value: number, most: number) => number} */
function clamped(value, most) {
  return Math.min(Math.max(value, 0), most);
}
