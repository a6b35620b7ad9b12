// Reads each sentence that Compare writes, and holds it to the run that it is
// about. A sentence that no check knows is a failure.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  SCENARIOS,
  whatHappened,
  whichToChoose,
  whyEqual,
} from "../../crates/ratewell-server/assets/playground/compare-words.js";
import { serve } from "./rig.js";

const LIMITS = [1, 2, 3, 5, 7, 10, 20, 33, 64, 100];
const BURSTS = [1, 2, 5, 10, 20, 30, 100, 150, 1000];
const PERIOD = 10e6;

const mostWithin = (times, span) =>
  Math.max(
    0,
    ...times.map(
      (from) => times.filter((it) => it >= from && it < from + span).length,
    ),
  );
const worst = (run) => mostWithin(run.admitted_us, PERIOD);
const wave = (run) =>
  mostWithin(
    run.admitted_us.filter((it) => it >= PERIOD),
    PERIOD / 5,
  );
const admitted = (run) => run.admitted_us.length;
const denied = (run) => run.denied_us.length;
const arrivals = (run) => [...run.admitted_us, ...run.denied_us];

function runsNamed(names, { algorithms }) {
  return names
    .toLowerCase()
    .split(/, | and | or /)
    .map((name) => {
      const run = algorithms.find(
        (it) => it.algorithm === name.replace(" ", "-"),
      );
      assert.ok(run, name);
      return run;
    });
}

// What is said of one or more algorithms, and whether it holds for one run.
const OF_A_RUN = [
  [/admitted up to (\d+) in one period/, (run, count) => worst(run) === count],
  [
    /made the caller wait up to ([\d.]+) s/,
    (run, wait) => Math.abs(run.longest_wait_us / 1e6 - wait + 0.005) < 0.0051,
  ],
  [/denied nothing/, (run) => denied(run) === 0],
  [/denied (\d+)/, (run, count) => denied(run) === count && count > 0],
  [
    /let waves of up to (\d+) retr(?:y|ies) through/,
    (run, count) => wave(run) === count && count > 0,
  ],
  [/let no retry through after the first period/, (run) => wave(run) === 0],
  [/admitted the whole crowd as it came/, (run) => denied(run) === 0],
  [
    /went over the limit, with (\d+) in one period/,
    (run, count, all) => worst(run) === count && count > all.limit,
  ],
  [
    /admitted only (\d+) in all, where the exact log admitted (\d+)/,
    (run, own, exact, all) =>
      admitted(run) === own &&
      own < exact &&
      admitted(runsNamed("sliding log", all)[0]) === exact,
  ],
];

// For each aim: which runs meet it at all, and the figure that must then be the lowest.
const AIMS = {
  "To admit as much as the limit allows and never more": (run, { limit }) =>
    worst(run) <= limit ? -admitted(run) : Infinity,
  "For the shortest waits": (run) => run.longest_wait_us,
  "For the fewest denials": denied,
  "To let retries through in the smallest waves": (run) =>
    wave(run) || Infinity,
};

function bestFor(aim, all) {
  const scores = all.algorithms.map((run) => AIMS[aim](run, all));
  return all.algorithms.filter((_, nth) => scores[nth] === Math.min(...scores));
}

// Gives the runs that the sentence is about.
function checkSentence(sentence, all) {
  for (const [pattern, holds] of OF_A_RUN) {
    const [, names, ...figures] =
      new RegExp(`^(.*?) ${pattern.source}\\.$`).exec(sentence) ?? [];
    if (!names) continue;
    const runs = runsNamed(names, all);
    for (const run of runs)
      assert.ok(holds(run, ...figures.map(Number), all), sentence);
    return runs;
  }
  assert.fail(`no check knows this: ${sentence}`);
}

const sentencesIn = (text) => text.split(/(?<=\.) (?=[A-Z])/);

function checkChoice(scenario, all) {
  const text = whichToChoose(scenario, all);
  const best = bestFor(scenario.aim, all);
  if (text === "This run does not tell them apart. Try another limit or burst.")
    return assert.equal(best.length, 6);
  const [advice, ...prices] = sentencesIn(text);
  assert.deepEqual(
    runsNamed(/, this run favours (.*)\.$/.exec(advice)[1], all),
    best,
    advice,
  );
  const priced = prices.flatMap((it) => checkSentence(it, all));
  for (const run of best)
    assert.ok(
      worst(run) <= all.limit || priced.includes(run),
      `${text} hides an excess`,
    );
}

function checkEqualRows(all) {
  const counts = (run) => `${[admitted(run), denied(run), worst(run)]}`;
  all.algorithms.forEach((run, nth) => {
    const text = whyEqual(run, all);
    if (!all.algorithms.slice(0, nth).some((it) => counts(it) === counts(run)))
      return assert.equal(text, "");
    const [, name, reason] =
      /^The counts are those of (\w+ \w+),? (.*)\.$/.exec(text);
    const [other] = runsNamed(name, all);
    const isTwin = `${run.admitted_us}` === `${other.admitted_us}`;
    const reasons = {
      "because both had room for everything": denied(run) === 0,
      "because no request came at a time when only one of the two had room":
        isTwin,
      "by chance: the two admitted different requests": !isTwin,
    };
    assert.ok(counts(other) === counts(run) && reasons[reason], text);
  });
}

const figuresIn = (text) => text.match(/\d+/g)?.map(Number) ?? [];
const between = (run, from, to) =>
  arrivals(run).filter((it) => it >= from * PERIOD && it < to * PERIOD).length;

// The figures that a scenario's story and its reasons must have. The rest of those texts is the
// same under any settings.
const FIGURES = {
  edge: (run) => [between(run, 0.5, 1), between(run, 1, 1.5)],
  steady: () => [],
  bursts: (run, limit, burst) => [
    between(run, 0.4, 0.5),
    between(run, 1.34, 1.44),
    burst,
    limit,
  ],
  "retry-storm": (_, limit) => [3 * limit],
};

for (const [name, scenario] of Object.entries(SCENARIOS)) {
  test(`each sentence about "${name}" is true of its run`, async (t) => {
    const url = await serve(t);
    for (const [limit, burst] of LIMITS.flatMap((limit) =>
      BURSTS.map((burst) => [limit, burst]),
    )) {
      const body = JSON.stringify({
        scenario: name,
        rate: `${limit}/10s`,
        burst,
      });
      const all = await (
        await fetch(`${url}/playground/compare`, { method: "POST", body })
      ).json();
      const told = sentencesIn(whatHappened(scenario, all)).flatMap((it) =>
        checkSentence(it, all),
      );
      assert.equal(new Set(told).size, 6);
      checkChoice(scenario, all);
      checkEqualRows(all);
      const fixedText = `${scenario.story(limit)} ${scenario.why(all)}`;
      assert.deepEqual(
        figuresIn(fixedText),
        FIGURES[name](all.algorithms[0], limit, burst),
        fixedText,
      );
      for (const run of runsNamed("sliding log and sliding slices", all))
        assert.ok(worst(run) <= limit);
    }
  });
}
