// What "Compare" says. Each claim about this run comes from its figures, and the
// rest holds under any settings.

import { titled } from "./dom.js";

/** @typedef {import("./compare.js").Run} Run */
/** @typedef {import("./compare.js").Comparison} Comparison */

/**
 * @typedef {object} Scenario
 * @property {(limit: number) => string} story The traffic.
 * @property {(run: Run, period: number) => number} score Lower is better.
 * @property {(score: number, run: Run) => string} told What an algorithm with
 *   that score did.
 * @property {(comparison: Comparison) => string} why
 * @property {string} aim What the lowest score is good for.
 * @property {(comparison: Comparison) => Run[]} [best] For a scenario in which
 *   the lowest score is not the best.
 */

/** @type {(microseconds: number) => string} */
export function seconds(microseconds) {
  return `${(Math.ceil(microseconds / 10_000) / 100).toLocaleString("en")} s`;
}

/** @type {(count: number, one: string, several: string) => string} */
const counted = (count, one, several) =>
  `${count} ${count === 1 ? one : several}`;

/** @type {(count: number) => string} */
const requests = (count) => counted(count, "request", "requests");

/** @type {(limit: number) => number} */
const pageLoad = (limit) => Math.floor((limit * 3) / 2);

/** @type {(runs: Run[], score: (run: Run) => number) => Run[]} */
function lowest(runs, score) {
  const least = Math.min(...runs.map(score));
  return runs.filter((run) => score(run) === least);
}

/**
 * The most admitted in a fifth of a period, once the crowd has arrived and only
 * retries are left.
 * @type {(run: Run, period: number) => number}
 */
function largestWave(run, period) {
  const retries = run.admitted_us.filter((time) => time >= period);
  const waveFrom = (/** @type {number} */ start) =>
    retries.filter((it) => it >= start && it < start + period / 5).length;
  return Math.max(0, ...retries.map(waveFrom));
}

/** @type {Record<string, Scenario>} */
export const SCENARIOS = {
  edge: {
    story: (limit) =>
      `One request opens the window. Then a caller sends ${requests(limit)} in its second half, and ${limit} more in the first half of the next.`,
    score: (run) => run.worst_span,
    told: (count) => `admitted up to ${count} in one period`,
    why: () =>
      "A fixed window starts from zero at its edge, and a bucket can admit its burst and its refill in one period. The log and the slices look back a whole period from each request.",
    aim: "To admit as much as the limit allows and never more",
    best: ({ algorithms, limit }) =>
      lowest(
        algorithms.filter((run) => run.worst_span <= limit),
        (run) => run.denied_us.length,
      ),
  },
  steady: {
    story: () =>
      "After one early request, a caller starts to send evenly, at twice the rate that the limit allows.",
    score: (run) => run.longest_wait_us,
    told: (wait) =>
      wait ? `made the caller wait up to ${seconds(wait)}` : "denied nothing",
    why: () =>
      "The leaky bucket and the sliding counter give room back a little at a time. The others give it back a period after it was taken, or when their own period ends.",
    aim: "For the shortest waits",
  },
  bursts: {
    story: (limit) =>
      `After one early request, a page loads three times. Each load sends ${requests(pageLoad(limit))} within a tenth of a period.`,
    score: (run) => run.denied_us.length,
    told: (count) => (count ? `denied ${count}` : "denied nothing"),
    why: ({ limit, burst }) =>
      `A load needs ${pageLoad(limit)}. A bucket can save up ${burst} for it, which is its burst. A window has only ${limit}, however quiet the caller was before.`,
    aim: "For the fewest denials",
  },
  "retry-storm": {
    story: (limit) =>
      `After one early request, ${3 * limit} callers arrive. Each that is denied tries again every fifth of a period.`,
    score: largestWave,
    told: (wave, run) => {
      if (wave)
        return `let waves of up to ${counted(wave, "retry", "retries")} through`;
      return run.denied_us.length
        ? "let no retry through after the first period"
        : "admitted the whole crowd as it came";
    },
    why: () =>
      "Denied callers take room as soon as it appears, so room that comes back all at once lets a wave through. A wave is what is admitted in a fifth of a period, after the first period.",
    aim: "To let retries through in the smallest waves",
    best: ({ algorithms, period_us: period }) =>
      lowest(
        algorithms.filter((run) => largestWave(run, period) > 0),
        (run) => largestWave(run, period),
      ),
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
  "sliding-slices":
    "Like the log, but remembers for up to a sixtieth longer. A plain rate gets this one.",
};

/** @type {(runs: Run[], type?: "conjunction" | "disjunction") => string} */
function named(runs, type = "conjunction") {
  const names = runs.map((run) => run.algorithm.replace("-", " "));
  return new Intl.ListFormat("en-GB", { type }).format(names);
}

/**
 * One sentence for each group of runs of which the same is said.
 * @type {(runs: Run[], said: (run: Run) => string) => string[]}
 */
function sentences(runs, said) {
  return [...new Set(runs.map(said))]
    .filter(Boolean)
    .map(
      (words) =>
        `${titled(named(runs.filter((run) => said(run) === words)))} ${words}.`,
    );
}

/** @type {(scenario: Scenario, comparison: Comparison) => string} */
export function whatHappened(
  { score, told },
  { algorithms, period_us: period },
) {
  const inOrder = [...algorithms].sort(
    (one, other) => score(one, period) - score(other, period),
  );
  return sentences(inOrder, (run) => told(score(run, period), run)).join(" ");
}

/**
 * The best of this run, with what it gives up for that.
 * @type {(scenario: Scenario, comparison: Comparison) => string}
 */
export function whichToChoose({ score, aim, best }, comparison) {
  const { algorithms, limit, period_us: period } = comparison;
  const chosen =
    best?.(comparison) ?? lowest(algorithms, (run) => score(run, period));
  if (chosen.length % algorithms.length === 0)
    return "This run does not tell them apart. Try another limit or burst.";
  const exact =
    algorithms.find((run) => run.algorithm === "sliding-log")?.admitted_us
      .length ?? 0;
  /** @type {(run: Run) => string} */
  const priceOf = ({
    worst_span: worst,
    admitted_us: { length: admitted },
  }) => {
    if (worst > limit)
      return `went over the limit, with ${worst} in one period`;
    return admitted < exact
      ? `admitted only ${admitted} in all, where the exact log admitted ${exact}`
      : "";
  };
  const advice = `${aim}, this run favours ${named(chosen, "disjunction")}.`;
  return [advice, ...sentences(chosen, priceOf)].join(" ");
}

/** @type {(run: Run) => string} */
const countsOf = (run) =>
  `${run.admitted_us.length} ${run.denied_us.length} ${run.worst_span}`;

/**
 * Why a run has the same counts as one above it, if it has.
 * @type {(run: Run, comparison: Comparison) => string}
 */
export function whyEqual(run, { algorithms }) {
  const above = algorithms.slice(0, algorithms.indexOf(run));
  const equals = above.filter((it) => countsOf(it) === countsOf(run));
  const twin = equals.find(
    (it) => `${it.admitted_us}` === `${run.admitted_us}`,
  );
  if (equals.length === 0) return "";
  if (run.denied_us.length === 0)
    return `The counts are those of ${named([equals[0]])}, because both had room for everything.`;
  return twin
    ? `The counts are those of ${named([twin])}, because no request came at a time when only one of the two had room.`
    : `The counts are those of ${named([equals[0]])} by chance: the two admitted different requests.`;
}
