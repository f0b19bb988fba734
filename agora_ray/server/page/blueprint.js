/** The world's state as a diagram, through the same camera as the picture that the renderer makes of it. */

import { byId, freshPen, setText, spoken } from "./dom.js";
import { drawMark, strangersMark } from "./marks.js";

/** @import { Atlas } from "./atlas.js" */
/** @import { Point, State, World } from "./wire.js" */

export class Blueprint {
  #canvas = /** @type {HTMLCanvasElement} */ (byId("blueprint-canvas"));
  #view;
  #stranger;
  #atlas;

  /**
   * @param {World} world
   * @param {Atlas} atlas
   */
  constructor(world, atlas) {
    this.#view = world.view;
    this.#stranger = strangersMark(world);
    this.#atlas = atlas;
  }

  /** @param {State} state */
  draw(state) {
    if (byId("blueprint").hidden) return;
    const pen = freshPen(this.#canvas, this.#view[0]);
    const unit = this.#view[0] / 100;
    if (this.#atlas.size) this.#drawTiles(pen, state);

    /** @type {(text: string, point: Point) => void} */
    const label = (text, [x, y]) => {
      Object.assign(pen, { font: `600 ${unit * 2.6}px system-ui, sans-serif`, textAlign: "center" });
      Object.assign(pen, { strokeStyle: "#000", lineWidth: unit * 0.6, fillStyle: "#fff" });
      pen.strokeText(text, x, y - unit * 3.6);
      pen.fillText(text, x, y - unit * 3.6);
    };
    const { you, goal, entities, tick, agents } = state;
    if (goal && goal.health === undefined) {
      drawMark(pen, "exit", this.#atlas.toView(state, goal.position), unit * 2);
      label(spoken(goal.name), this.#atlas.toView(state, goal.position));
    }
    for (const { slot, kind, friendly, screen } of entities) {
      const mark = slot === you.seat ? "you" : friendly ? "friend" : kind === goal?.name ? "boss" : this.#stranger;
      drawMark(pen, mark, screen, unit * 2);
    }
    for (const { kind, health, screen } of entities)
      label(spoken(kind) + (health < 1 ? ` ${Math.ceil(health * 100)}%` : ""), screen);
    const place = you.position.map((along) => along.toFixed(1)).join(", ");
    setText(byId("blueprint-facts"), `tick ${tick} · at ${place} · ${agents} agents`);
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {State} state
   */
  #drawTiles(pen, state) {
    const [[a, b], [c, d]] = this.#atlas.projection;
    const corners = [0, this.#view[0]].flatMap((x) =>
      [0, this.#view[1]].map((y) => this.#atlas.toGround(state, [x, y])),
    );
    const [xs, ys] = [0, 1].map((axis) => corners.map((corner) => Math.floor(corner[axis])));
    pen.save();
    pen.transform(a, b, c, d, ...this.#atlas.toView(state, [0, 0]));
    Object.assign(pen, { lineWidth: 0.025, strokeStyle: "rgb(255 255 255 / 70%)" });
    for (let y = Math.min(...ys); y <= Math.max(...ys); y++) {
      for (let x = Math.min(...xs); x <= Math.max(...xs); x++) {
        const tile = this.#atlas.at([x, y]);
        if (!tile) continue;
        Object.assign(pen, { fillStyle: tile.colour, globalAlpha: 0.5 });
        pen.fillRect(x + 0.015, y + 0.015, 0.97, 0.97);
        if (!tile.half) continue;
        const half = Math.min(tile.half, 0.46);
        pen.globalAlpha = 1;
        pen.fillRect(x + 0.5 - half, y + 0.5 - half, 2 * half, 2 * half);
        pen.strokeRect(x + 0.5 - half, y + 0.5 - half, 2 * half, 2 * half);
      }
    }
    pen.restore();
  }
}
