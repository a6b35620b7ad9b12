// What "Compare" says. Each claim about this run comes from its figures; the
// rest holds under any settings.

import { titled } from "./dom.js";

/** @typedef {import("./compare.js").Run} Run */

/**
 * @typedef {object} Scenario
 * @property {string} story The traffic.
 * @property {(run: Run, period: number) => number} score Lower is better.
 * @property {(score: number) => string} told What an algorithm with that score
 *   did.
 * @property {string} why
 * @property {string} choose
 */

/** @type {(microseconds: number) => string} */
export function seconds(microseconds) {
  return `${(Math.ceil(microseconds / 10_000) / 100).toLocaleString("en")} s`;
}

/**
 * The most admitted in a fifth of a period, once the crowd has arrived and only
 * retries are left.
 * @type {(run: Run, period: number) => number}
 */
function largestWave(run, period) {
  const retries = run.admitted_us.filter((time) => time >= period);
  return Math.max(
    0,
    ...retries.map(
      (from) =>
        retries.filter((it) => it >= from && it < from + period / 5).length,
    ),
  );
}

/** @type {Record<string, Scenario>} */
export const SCENARIOS = {
  edge: {
    story:
      "One request opens the window. The whole limit comes just before it ends, and again just after.",
    score: (run) => run.worst_span,
    told: (count) => `admitted ${count} in one period`,
    why: "A fixed window forgets everything at its edge, and a bucket adds its refill to its burst. The log and the slices look back a whole period from each request.",
    choose:
      "If the limit must never be passed, as for a login or a vendor's API, choose the sliding log, or sliding slices. They are the default, and keep at most 61 counts.",
  },
  steady: {
    story:
      "After one early request, a caller starts to send evenly, at twice the rate that the limit allows.",
    score: (run) => run.longest_wait_us,
    told: (wait) =>
      wait ? `made the caller wait up to ${seconds(wait)}` : "denied nothing",
    why: "The leaky bucket and the sliding counter give room back a little at a time. The others admit a run of requests, and then none until a period has passed.",
    choose:
      "To slow a caller down and not cut it off, choose the leaky bucket.",
  },
  bursts: {
    story:
      "After one early request, a page loads three times. Each load needs one and a half times the limit at once.",
    score: (run) => run.denied_us.length,
    told: (count) => `denied ${count}`,
    why: "A bucket saves up unused allowance, as far as its burst, so it denies part of a load only if that comes before it has refilled. A window has only the limit, however quiet the caller was before.",
    choose:
      "For callers who come in bursts, choose the leaky bucket, and set its burst to the most that an honest caller sends at once.",
  },
  "retry-storm": {
    story:
      "After one early request, three times the limit arrives. Each denied caller tries again every fifth of a period.",
    score: largestWave,
    told: (count) => `let up to ${count} retries through in one round`,
    why: "Denied callers keep coming back, and take any room as soon as it appears. Room that returns all at once lets a wave of them through to your backend.",
    choose:
      "To drain a crowd at an even pace, choose the leaky bucket. A smaller burst also softens the first wave, and means more retries.",
  },
};

/** @type {Record<string, string>} */
export const HOW_IT_COUNTS = {
  "token-bucket":
    "Starts with the burst, and refills all at once when each period ends.",
  "leaky-bucket": "Starts with the burst, and refills evenly.",
  "fixed-window": "Starts again from zero when its window ends.",
  "sliding-log": "Remembers each request for exactly one period.",
  "sliding-counter": "Estimates the last period from two counts.",
  "sliding-slices": "Like the log, but remembers for up to a sixtieth longer.",
};

/** @type {(runs: Run[]) => string} */
function named(runs) {
  return titled(
    new Intl.ListFormat("en-GB").format(
      runs.map((run) => run.algorithm.replace("-", " ")),
    ),
  );
}

/**
 * From the best to the worst.
 * @type {(scenario: Scenario, runs: Run[], period: number) => string}
 */
export function whatHappened({ score, told }, runs, period) {
  const scores = runs.map((run) => score(run, period));
  const outcomes = [
    ...new Set([...scores].sort((one, other) => one - other).map(told)),
  ];
  if (outcomes.length === 1)
    return `All six ${outcomes[0]}. A higher limit or another burst will tell them apart.`;
  return outcomes
    .map(
      (it) =>
        `${named(runs.filter((_, nth) => told(scores[nth]) === it))} ${it}.`,
    )
    .join(" ");
}
