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
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @returns {SVGElement}
 */
export function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes))
    made.setAttribute(name, String(value));
  return made;
}

/** @type {(made: HTMLElement, data?: Record<string, string>) => HTMLElement} */
export function withData(made, data) {
  Object.assign(made.dataset, data);
  return made;
}

/** @type {(text: string, label: string) => HTMLElement} */
export function button(text, label) {
  return Object.assign(element("button", text), { ariaLabel: label });
}

/**
 * A field inside its label.
 * @type {(label: string, settings: Partial<HTMLInputElement>) => HTMLElement}
 */
export function input(label, settings) {
  const usual = { autocomplete: "off", spellcheck: false };
  return element(
    "label",
    label,
    Object.assign(element("input"), usual, settings),
  );
}

/** @type {(value: string, text?: string) => HTMLElement} */
export function option(value, text = value) {
  return withData(new Option(text, value), { id: value });
}

/** @type {(label: string, name: string, options: HTMLElement[]) => HTMLElement} */
export function select(label, name, options) {
  return element(
    "label",
    label,
    Object.assign(element("select", ...options), { name }),
  );
}

/** @type {(values: FormData, name: string) => string} */
export function typed(values, name) {
  return String(values.get(name) ?? "").trim();
}

/** @type {(count: number) => string} */
export function grouped(count) {
  return count.toLocaleString("en");
}

/**
 * Labels at even steps along a chart, from its start to its end.
 * @type {(labels: string[]) => HTMLElement}
 */
export function axis(labels) {
  return element("div.axis", ...labels.map((it) => element("span", it)));
}

/**
 * A count of denials is red only if there are some.
 * @type {(label: string, count: number) => HTMLElement}
 */
export function denials(label, count) {
  return fact(label, count, count > 0 ? "bad" : undefined);
}

/**
 * @type {(label: string, value: string | number, tone?: string) => HTMLElement}
 */
export function fact(label, value, tone) {
  return element(
    "p",
    label,
    element(tone ? `b.${tone}` : "b", value.toLocaleString("en")),
  );
}

/**
 * @param {string[]} heads
 * @param {(Node | string)[][]} rows
 * @param {Record<string, string>[]} [data] For each row.
 * @returns {HTMLElement}
 */
export function table(heads, rows, data = []) {
  const body = rows.map((cells, at) =>
    withData(
      element("tr", ...cells.map((cell) => element("td", cell))),
      data[at],
    ),
  );
  return element(
    "table",
    element("tr", ...heads.map((head) => element("th", head))),
    ...body,
  );
}

/**
 * @param {string} algorithm Such as `token-bucket`.
 * @returns {string}
 */
export function titled(algorithm) {
  return algorithm[0].toUpperCase() + algorithm.slice(1).replace("-", " ");
}

/** @type {(problem: unknown) => string} */
export function messageOf(problem) {
  return problem instanceof Error ? problem.message : String(problem ?? "");
}

/** @param {unknown} [problem] Nothing clears the last one. */
export function showProblem(problem) {
  const text = messageOf(problem);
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

/** @type {(input: HTMLElement, text: string) => void} */
export function showMistake(input, text) {
  input.after(Object.assign(element("span.mistake", text), { role: "alert" }));
}

/**
 * Says beside each invalid field what is wrong with it.
 * @param {HTMLFormElement} form
 * @returns {string} The label of the first such field, or nothing.
 */
export function checkFields(form) {
  for (const old of form.querySelectorAll(".mistake")) old.remove();
  const invalid = /** @type {HTMLInputElement[]} */ ([
    ...form.querySelectorAll(":invalid"),
  ]);
  for (const input of invalid) showMistake(input, input.validationMessage);
  return invalid[0]?.labels?.[0].firstChild?.textContent?.trim() ?? "";
}
