/** The picture behind the lobby: a field of blocks, lit from its middle, that breaks up into noise. */

const REACH = 26; // Blocks from the middle.

/** @param {HTMLCanvasElement} canvas Painted once, and stretched by the style sheet. */
export function paintBackdrop(canvas) {
  const [width, height, half] = [(canvas.width = 1920), (canvas.height = 1200), 44];
  const pen = canvas.getContext("2d");
  if (!pen) return;

  /** @type {(colour: string, ...points: number[][]) => void} */
  const face = (colour, ...points) => {
    pen.beginPath();
    for (const [x, y] of points) pen.lineTo(x, y);
    pen.fillStyle = colour;
    pen.fill();
  };

  for (let row = -REACH; row <= REACH; row++) {
    for (let column = -REACH; column <= REACH; column++) {
      const far = Math.hypot(row, column) / 15;
      const chance = noise(row, column);
      const x = width / 2 + (column - row) * half;
      const ground = height * 0.7 + ((column + row) * half) / 2;
      if (x < -half || x > width + half || far > 1.5) continue;
      const light = Math.max(0, 1 - far * 0.72) ** 1.7;
      /** @param {number} shade */
      const tone = (shade) => `hsl(${262 + light * 130} ${24 + light * 40}% ${(7 + light * 38 + chance * 4) * shade}%)`;

      if (far > 0.8 + chance * 0.65) {
        for (let speck = 0; speck < 4; speck++) {
          const [across, up] = [noise(row + speck * 57, column), noise(row, column + speck * 91)];
          pen.fillStyle = up > 0.93 ? `hsl(30 95% 62% / ${across * 0.8})` : tone(1.5 + across);
          pen.fillRect(x + (across - 0.5) * half * 2, ground - up * half * 7, 3 + across * 5, 3 + across * 5);
        }
        continue;
      }
      const tower = far > 0.5 && noise(column, row + 7) > 0.87 ? half * (0.6 + chance * 1.8) : 0;
      const [y, edge] = [ground - chance * half * far * 0.5 - tower, half - 1.5];
      const base = y + tower + half;
      face(tone(0.62), [x - edge, y], [x, y + edge / 2], [x, base + edge / 2], [x - edge, base]);
      face(tone(0.4), [x + edge, y], [x, y + edge / 2], [x, base + edge / 2], [x + edge, base]);
      face(tone(tower ? 1.35 : 1), [x - edge, y], [x, y - edge / 2], [x + edge, y], [x, y + edge / 2]);
    }
  }
}

/**
 * From 0 to 1, and the same on every visit.
 * @param {number} a
 * @param {number} b
 */
function noise(a, b) {
  return Math.abs(Math.sin(a * 127.1 + b * 311.7 + 1) * 43758.5453) % 1;
}
