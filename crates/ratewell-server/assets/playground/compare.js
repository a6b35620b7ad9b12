// "Compare": draws what the server's six algorithms made of one scenario.

import { call } from "./api.js";
import {
  HOW_IT_COUNTS,
  SCENARIOS,
  seconds,
  whatHappened,
  whichToChoose,
  whyEqual,
} from "./compare-words.js";
import {
  axis,
  byId,
  checkFields,
  element,
  field,
  formById,
  shape,
  showProblem,
  titled,
  whileShown,
} from "./dom.js";

/**
 * @typedef {object} Run
 * @property {string} algorithm
 * @property {number[]} admitted_us
 * @property {number[]} denied_us
 * @property {number} worst_span
 * @property {number} worst_span_start_us
 * @property {number} longest_wait_us
 */
/**
 * @typedef {{limit: number, burst: number, period_us: number, duration_us: number, algorithms:
 *   Run[]}} Comparison
 */

const BINS = 60;

const form = formById("scenario");
let latestCall = 0;
let mustRetry = false;

/**
 * @param {number[]} times
 * @param {number} duration
 * @returns {number[]}
 */
function binned(times, duration) {
  const counts = new Array(BINS).fill(0);
  for (const time of times) counts[Math.floor((time * BINS) / duration)] += 1;
  return counts;
}

/**
 * @param {Run} run
 * @param {Comparison} comparison
 * @param {number} tallest The fullest bin of any lane, so that all have one
 *   scale.
 * @returns {HTMLElement}
 */
function lane(run, comparison, tallest) {
  const { limit, period_us: period, duration_us: duration } = comparison;
  const counts = `${run.admitted_us.length} admitted, ${run.denied_us.length} denied`;
  const chart = shape("svg", {
    class: "chart",
    viewBox: `0 0 ${BINS} 100`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": counts,
  });
  const start = (run.worst_span_start_us * BINS) / duration;
  const width = Math.min((period * BINS) / duration, BINS - start);
  chart.append(
    shape("rect", { class: "span", x: start, y: 1, width, height: 98 }),
  );
  for (const [kind, times] of Object.entries({
    admitted: run.admitted_us,
    denied: run.denied_us,
  })) {
    binned(times, duration).forEach((count, bin) => {
      const height = Math.max(4, (46 * count) / tallest);
      if (count)
        chart.append(
          shape("rect", {
            class: kind,
            x: bin + 0.12,
            width: 0.76,
            y: kind === "denied" ? 50 : 50 - height,
            height,
          }),
        );
    });
  }
  chart.append(shape("line", { x1: 0, x2: BINS, y1: 50, y2: 50 }));

  const about = element(
    "div",
    element("h2", titled(run.algorithm)),
    element("p.hint", HOW_IT_COUNTS[run.algorithm]),
    element(
      "p.figures",
      counts,
      element("br"),
      ...worstSpan(run, limit),
      element("br"),
      longestWait(run),
    ),
    element("p.hint.equal", whyEqual(run, comparison)),
  );
  return element("div.lane", about, chart);
}

/** @type {(run: Run, limit: number) => (Node | string)[]} */
function worstSpan({ worst_span: worst }, limit) {
  const figure =
    worst > limit
      ? element("b.bad", `${worst} (${worst - limit} over the limit)`)
      : element("b", `${worst}`);
  return ["Most in one period: ", figure];
}

/** @type {(run: Run) => string} */
function longestWait({ longest_wait_us: wait }) {
  return wait ? `Longest wait: ${seconds(wait)}` : "No wait";
}

/**
 * @type {(scenario: import("./compare-words.js").Scenario, comparison:
 *   Comparison) => void}
 */
function draw(scenario, comparison) {
  const { algorithms, duration_us: duration, period_us: period } = comparison;
  const tallest = Math.max(
    ...algorithms.flatMap((run) =>
      [run.admitted_us, run.denied_us].flatMap((times) =>
        binned(times, duration),
      ),
    ),
  );
  const step = duration < 2 * period ? period / 2 : period;
  const ticks = Array.from({ length: duration / step + 1 }, (_, nth) =>
    seconds(nth * step),
  );
  byId("lanes").replaceChildren(
    element("div.lane", axis(ticks)),
    ...algorithms.map((run) => lane(run, comparison, tallest)),
    element("div.lane", axis(ticks)),
  );
  byId("conclusion").replaceChildren(
    element(
      "p",
      element("b", "What happened. "),
      whatHappened(scenario, comparison),
    ),
    element("p", element("b", "Why. "), scenario.why(comparison)),
    element(
      "p",
      element("b", "Which to choose. "),
      whichToChoose(scenario, comparison),
    ),
  );
}

async function ask() {
  const scenario = field(form, "scenario").value;
  const [count, period, burst] = ["count", "period", "burst"].map(
    (name) => field(form, name).valueAsNumber,
  );
  const thisCall = ++latestCall;
  mustRetry = false;
  /** @type {Comparison | Error} */
  const answer = await call("playground/compare", {
    scenario,
    rate: `${count}/${period}s`,
    burst,
  }).catch((it) => it);
  if (thisCall !== latestCall) return;
  mustRetry = answer instanceof Error;
  if (!byId("compare-view").hidden) showProblem(mustRetry ? answer : undefined);
  if (!(answer instanceof Error)) draw(SCENARIOS[scenario], answer);
}

/** @returns {Promise<void>} */
export async function showComparison() {
  // What is on show, or on its way, is about other settings.
  latestCall += 1;
  mustRetry = false;
  showProblem();
  const invalid = checkFields(form);
  const count = field(form, "count").valueAsNumber;
  byId("story").textContent = invalid
    ? ""
    : SCENARIOS[field(form, "scenario").value].story(count);
  byId("lanes").replaceChildren();
  byId("conclusion").replaceChildren(
    element(
      "p.hint",
      invalid ? `Correct “${invalid}” first.` : "Asking the server…",
    ),
  );
  if (!invalid) await ask();
}

form.addEventListener("input", showComparison);
whileShown("compare-view", 1000, async () => (mustRetry ? ask() : undefined));
