// @ts-check
// What is wrong with the layout as it stands: panels that cover each other, and what must be seen whole but is not.
() => {
  const PANELS = `#roster > *, #meters, #goal, #minimap, #announcements > *, #stick, .ability, #gallery, #health, #hint,
    #menu > button, #pointer`;
  const WHOLE = "#goal, .ability, #gallery, #health, #menu > button, #hint-close, #announcements h2, #place";
  /** @type {(selector: string) => Element[]} */
  const shown = (selector) =>
    [...document.querySelectorAll(selector)].filter((each) => each.checkVisibility({ visibilityProperty: true }));
  /** @param {Element} element The part that the window and its ancestors leave. */
  const seen = (element) => {
    let { left, top, right, bottom } = element.getBoundingClientRect();
    for (let parent = element.parentElement; parent && parent !== document.body; parent = parent.parentElement) {
      if (getComputedStyle(parent).overflow === "visible") continue;
      const box = parent.getBoundingClientRect();
      [left, top] = [Math.max(left, box.left), Math.max(top, box.top)];
      [right, bottom] = [Math.min(right, box.right), Math.min(bottom, box.bottom)];
    }
    return { left, top, right, bottom };
  };
  const name = (/** @type {Element} */ element) => element.id || element.textContent;
  const panels = shown(PANELS).map((element) => ({ name: name(element), ...seen(element) }));
  const overlaps = panels.flatMap((one, index) =>
    panels
      .slice(index + 1)
      .filter((other) => Math.min(one.right, other.right) - Math.max(one.left, other.left) > 1)
      .filter((other) => Math.min(one.bottom, other.bottom) - Math.max(one.top, other.top) > 1)
      .map((other) => `${one.name} covers ${other.name}`),
  );
  const cut = shown(WHOLE).filter((element) => {
    const [{ width, height }, part] = [element.getBoundingClientRect(), seen(element)];
    return part.right - part.left < width - 1 || part.bottom - part.top < height - 1;
  });
  return [...overlaps, ...cut.map((element) => `${name(element)} is cut off`)];
};
