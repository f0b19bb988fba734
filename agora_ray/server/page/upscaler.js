/** Enlarges the picture on the GPU, with crisper edges than a browser's own scaling gives. */

const MOST = 6; // Pixels out for each one in, along a side. More would add work and no detail.
const PIXEL_ART = 320 * 240; // A view of more pixels is enlarged smoothly, also while it comes at half size.
const OPTIONS = { alpha: false, antialias: false, depth: false };

const VERTEX = `#version 300 es
out vec2 place;
void main() {
  place = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 2.0;
  gl_Position = vec4(place.x * 2.0 - 1.0, 1.0 - place.y * 2.0, 0.0, 1.0);
}`;

// A bicubic filter, held within the range of the four nearest pixels so that it cannot ring. Where those differ much,
// pixel art is then pushed towards the nearer end of the range, which narrows edges and leaves noise alone.
const FRAGMENT = `#version 300 es
precision highp float;
uniform sampler2D picture;
uniform float push;
in vec2 place;
out vec4 colour;
const vec3 LUMA = vec3(0.3, 0.59, 0.11);

vec4 weights(float t) {
  vec4 d = vec4(1.0 + t, t, 1.0 - t, 2.0 - t);
  return mix((1.25 * d - 2.25) * d * d + 1.0, ((-0.75 * d + 3.75) * d - 6.0) * d + 3.0, vec4(1, 0, 0, 1));
}

void main() {
  ivec2 size = textureSize(picture, 0);
  vec2 at = place * vec2(size) - 0.5;
  vec4 across = weights(fract(at.x)), down = weights(fract(at.y));
  vec3 sum = vec3(0), low = vec3(1), high = vec3(0);
  for (int y = 0; y < 4; y++) {
    for (int x = 0; x < 4; x++) {
      vec3 pixel = texelFetch(picture, clamp(ivec2(floor(at)) + ivec2(x, y) - 1, ivec2(0), size - 1), 0).rgb;
      sum += pixel * across[x] * down[y];
      if (x % 3 != 0 && y % 3 != 0) { low = min(low, pixel); high = max(high, pixel); }
    }
  }
  sum = mix(sum, clamp(sum, low, high), 0.8);
  float range = dot(high - low, LUMA), share = clamp(dot(sum - low, LUMA) / max(range, 0.001), 0.0, 1.0);
  colour = vec4(sum + push * (smoothstep(0.0, 1.0, share) - share) * range * smoothstep(0.04, 0.2, range), 1.0);
}`;

export class Upscaler {
  #canvas;
  #gl;
  #ready = false;
  /** @type {WebGLUniformLocation | null} */
  #push = null;

  /** @param {HTMLCanvasElement} canvas Lies over the video, and is hidden unless it has the latest frame. */
  constructor(canvas) {
    this.#canvas = canvas;
    this.#gl = canvas.getContext("webgl2", { ...OPTIONS, failIfMajorPerformanceCaveat: true });
    if (!this.#gl || isEmulated(this.#gl)) return;
    canvas.addEventListener("webglcontextlost", (event) => (event.preventDefault(), (this.#ready = false)));
    canvas.addEventListener("webglcontextrestored", () => this.#prepare());
    this.#prepare();
  }

  get available() {
    return this.#ready;
  }

  /**
   * @param {HTMLVideoElement | null} video Null leaves the scaling to the browser.
   * @param {import("./wire.js").Point} view Its full size.
   */
  draw(video, [columns, rows]) {
    const [canvas, gl] = [this.#canvas, this.#gl];
    // The filter would alias a picture that is shown smaller than it came.
    canvas.hidden = !video || !this.#ready || video.clientWidth * devicePixelRatio < video.videoWidth;
    if (!gl || !video || canvas.hidden) return;
    const width = Math.min(Math.round(video.clientWidth * devicePixelRatio), video.videoWidth * MOST);
    const height = Math.round((width * rows) / columns);
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    gl.viewport(0, 0, width, height);
    gl.uniform1f(this.#push, Number(columns * rows <= PIXEL_ART));
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA, gl.RGBA, gl.UNSIGNED_BYTE, video);
    gl.drawArrays(gl.TRIANGLES, 0, 3);
  }

  #prepare() {
    const gl = this.#gl;
    if (!gl) return;
    const program = gl.createProgram();
    for (const [type, source] of /** @type {const} */ ([
      [gl.VERTEX_SHADER, VERTEX],
      [gl.FRAGMENT_SHADER, FRAGMENT],
    ])) {
      const shader = /** @type {WebGLShader} */ (gl.createShader(type));
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
    }
    gl.linkProgram(program);
    this.#ready = gl.getProgramParameter(program, gl.LINK_STATUS);
    if (!this.#ready) return;
    gl.useProgram(program);
    this.#push = gl.getUniformLocation(program, "push");
    gl.bindTexture(gl.TEXTURE_2D, gl.createTexture());
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.NEAREST);
  }
}

/**
 * Such a GPU would take the processor that decoding needs, and a browser may offer one in spite of being asked not to.
 * @param {WebGL2RenderingContext} gl
 */
function isEmulated(gl) {
  const name = gl.getParameter(gl.getExtension("WEBGL_debug_renderer_info")?.UNMASKED_RENDERER_WEBGL ?? gl.RENDERER);
  return /swiftshader|llvmpipe|softpipe|software|basic render/i.test(name);
}
