/** The whole level, turned as the picture is, with the party, the goal and the foes in sight. */

import { byId, freshPen } from "./dom.js";
import { drawMark } from "./marks.js";

/** @import { Atlas } from "./atlas.js" */
/** @import { Point, State } from "./wire.js" */

const WIDTH = 100; // In the pen's units.
const MARK = 2.6;

export class Minimap {
  #canvas = /** @type {HTMLCanvasElement} */ (byId("minimap"));
  /** A pixel for each tile. */
  #ground = document.createElement("canvas");
  #version = -1;
  #atlas;
  /** From tiles to the pen's units. */
  #placing;

  /** @param {Atlas} atlas */
  constructor(atlas) {
    const [[a, b], [c, d]] = atlas.projection;
    const [wide, tall] = [Math.abs(a) + Math.abs(c), Math.abs(b) + Math.abs(d)];
    // Less squashed than the picture, which would leave it little height.
    const aspect = Math.sqrt(wide / tall);
    const [across, down] = [(WIDTH - 2) / wide, (WIDTH / aspect - 2) / tall];
    const middle = atlas.size / 2;
    this.#placing = new DOMMatrix([a * across, b * down, c * across, d * down, WIDTH / 2, WIDTH / aspect / 2])
      .scale(1 / atlas.size)
      .translate(-middle, -middle);
    this.#canvas.style.aspectRatio = String(aspect);
    this.#ground.width = this.#ground.height = atlas.size;
    this.#atlas = atlas;
  }

  /** @param {State} state */
  draw(state) {
    const [{ you, party, goal, entities }, { size }] = [state, this.#atlas];
    if (this.#version !== this.#atlas.version) this.#paintGround();
    const pen = freshPen(this.#canvas, WIDTH);
    pen.save();
    pen.setTransform(pen.getTransform().multiply(this.#placing));
    Object.assign(pen, { imageSmoothingEnabled: false, strokeStyle: "#b8924f", lineWidth: size / 70 });
    pen.drawImage(this.#ground, 0, 0);
    pen.strokeRect(0, 0, size, size);
    pen.restore();

    /** @type {(name: Parameters<typeof drawMark>[1], point: Point, scale?: number) => void} */
    const mark = (name, [x, y], scale = MARK) => {
      const placed = this.#placing.transformPoint({ x, y });
      drawMark(pen, name, [placed.x, placed.y], scale);
    };
    for (const body of entities) if (!body.friendly) mark("foe", this.#atlas.toGround(state, body.screen), MARK * 0.7);
    if (goal) mark(goal.health === undefined ? "exit" : "boss", goal.position);
    for (const { seat, alive, position } of party) if (alive && seat !== you.seat) mark("friend", position);
    mark("you", you.position);
  }

  #paintGround() {
    const [pen, { size, version }] = [this.#ground.getContext("2d"), this.#atlas];
    this.#version = version;
    for (let cell = 0; pen && cell < size ** 2; cell++) {
      const [x, y] = [cell % size, Math.floor(cell / size)];
      const tile = this.#atlas.at([x, y]);
      pen.fillStyle = tile?.colour ?? "#17131f";
      pen.fillRect(x, y, 1, 1);
      // What blocks the way is darker, whatever its colour.
      pen.fillStyle = `rgb(8 5 12 / ${tile?.half ? 45 : 8}%)`;
      pen.fillRect(x, y, 1, 1);
    }
  }
}
