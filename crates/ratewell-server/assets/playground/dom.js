// Small helpers for the page. Text only ever goes in as text, never as markup.

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/**
 * @param {string} id
 * @returns {HTMLFormElement}
 */
export function formById(id) {
  return /** @type {HTMLFormElement} */ (byId(id));
}

/**
 * @param {HTMLFormElement} form
 * @param {string} name
 * @returns {HTMLInputElement}
 */
export function field(form, name) {
  return /** @type {HTMLInputElement} */ (form.elements.namedItem(name));
}

/**
 * @param {string} tag A tag with its classes, such as `p.hint`.
 * @param {...(Node | string)} children
 * @returns {HTMLElement}
 */
export function element(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const made = document.createElement(name);
  if (classes.length) made.classList.add(...classes);
  made.append(...children);
  return made;
}

/**
 * @param {string[]} heads
 * @param {(Node | string)[][]} rows
 * @returns {HTMLElement}
 */
export function table(heads, rows) {
  const body = rows.map((cells) => element("tr", ...cells.map((cell) => element("td", cell))));
  return element("table", element("tr", ...heads.map((head) => element("th", head))), ...body);
}

/**
 * @param {number} milliseconds
 * @returns {string} Rounded up, so that a wait is never understated.
 */
export function seconds(milliseconds) {
  return `${(Math.ceil(milliseconds / 100) / 10).toFixed(1)} s`;
}

/**
 * @param {string} algorithm Such as `token-bucket`.
 * @returns {string}
 */
export function titled(algorithm) {
  return algorithm[0].toUpperCase() + algorithm.slice(1).replace("-", " ");
}

/** @param {unknown} [problem] Nothing clears the last one. */
export function showProblem(problem) {
  const text = problem instanceof Error ? problem.message : String(problem ?? "");
  const banner = byId("problem");
  if (banner.textContent !== text) banner.textContent = text;
  banner.hidden = !text;
}

/**
 * Repeats `work` while a view is on show, never two at once.
 * @param {string} view
 * @param {number} pause In milliseconds.
 * @param {() => Promise<void>} work
 */
export function whileShown(view, pause, work) {
  const round = async () => {
    if (!byId(view).hidden && !document.hidden) await work().catch(showProblem);
    setTimeout(round, pause);
  };
  setTimeout(round, pause);
}

/**
 * @param {HTMLFormElement} form
 * @returns {boolean} If a field is invalid, the banner says which.
 */
export function isValid(form) {
  const invalid = /** @type {HTMLInputElement | null} */ (form.querySelector(":invalid"));
  if (invalid) showProblem(`${invalid.labels?.[0].textContent?.trim()}: ${invalid.validationMessage}`);
  return !invalid;
}
