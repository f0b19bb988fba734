/** Finding and making elements. Text only ever goes in as text, never as markup. */

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/**
 * Leaves unchanged text alone, which spares a layout on every frame and a repeat from screen readers.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * @param {HTMLElement} bar
 * @param {number} share From 0 to 1.
 */
export function setBar(bar, share) {
  const percent = String(Math.ceil(share * 100));
  if (bar.ariaValueNow === percent) return;
  bar.ariaValueNow = percent;
  bar.style.setProperty("--share", `${percent}%`);
}

/**
 * A name from the world's spec, such as `frost_giant` or `(jump)`, as words.
 * @param {string} name
 */
export function spoken(name) {
  return name.replace(/^\((.+)\)$/, "$1").replaceAll("_", " ");
}

/**
 * Text that a player typed, kept from reordering the text around it.
 * @param {string} name
 */
export function typed(name) {
  return make("bdi", "", name);
}

/**
 * Whether an event is meant for a button, a field or a panel, and so not for the character.
 * @param {Event} event
 */
export function onWidget({ target }) {
  return target instanceof Element && target.closest("button, input, .popover") !== null;
}

/**
 * Gives a canvas one pixel for each of the screen's, and returns its pen, cleared, in units that make it `width` wide.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 */
export function freshPen(canvas, width) {
  const [columns, rows] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== columns || canvas.height !== rows) Object.assign(canvas, { width: columns, height: rows });
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.resetTransform();
  pen.clearRect(0, 0, columns, rows);
  pen.scale(columns / width, columns / width);
  return pen;
}
