// A double click, or a second Enter, must not press whatever has come under the
// pointer or taken the focus since the first.

/** A press this soon after the last one, or after its work ended, may be a repeat. */
const REPEAT_WITHIN = 700;
const SAME_PLACE_PIXELS = 16;

/** @typedef {{byKey: boolean, x: number, y: number}} Press */

/** @type {Press | undefined} */
let last;
let lastAt = 0;
let underWay = 0;

/** @type {(press: Press) => boolean} */
function isRepeat({ byKey, x, y }) {
  const isRecent = underWay > 0 || performance.now() - lastAt < REPEAT_WITHIN;
  if (!last || !isRecent || byKey !== last.byKey) return false;
  return byKey || Math.hypot(x - last.x, y - last.y) < SAME_PLACE_PIXELS;
}

/** @param {HTMLElement} view Its buttons then ignore a repeated press. */
export function ignoreRepeatsIn(view) {
  /** @param {MouseEvent} event */
  const onClick = (event) => {
    const target = /** @type {Element} */ (event.target);
    if (!target.closest("button, [data-open]")) return;
    // Enter in a form's field arrives as a click on its button, with no count.
    const press = { byKey: event.detail === 0, x: event.x, y: event.y };
    if (isRepeat(press)) {
      event.preventDefault();
      event.stopPropagation();
    }
    [last, lastAt] = [press, performance.now()];
  };
  view.addEventListener("click", onClick, { capture: true });
  // Whoever types or moves the focus between two presses means both.
  view.addEventListener("input", () => (last = undefined));
  addEventListener("keydown", ({ key }) => {
    if (key !== "Enter" && key !== " ") last = undefined;
  });
}

/**
 * Does the work of a press. Until just after it ends, the same press counts as a
 * repeat, since an impatient click may land as the answer redraws the page.
 * @param {() => Promise<void>} work
 */
export async function onePress(work) {
  underWay += 1;
  try {
    await work();
  } finally {
    underWay -= 1;
    lastAt = performance.now();
  }
}
