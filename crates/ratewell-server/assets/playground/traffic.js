// The last five minutes of checks, as a chart.

import { axis, element, grouped, shape } from "./dom.js";

/** @typedef {import("./status.js").Status} Status */

const STEPS = 60;

/**
 * @param {number[][]} history For each step: its start, allowed, and denied.
 * @returns {number[]} How many were allowed, and how many denied.
 */
export function totalsOf(history) {
  return [1, 2].map((at) => history.reduce((sum, point) => sum + point[at], 0));
}

/**
 * The history of all rules as one. A shadow rule denies nothing, so it is left out.
 * @type {(status: Status) => number[][]}
 */
export function wholeHistory({ rules, envoy, fleet }) {
  const shadows = [...rules, ...envoy].filter(({ mode }) => mode === "shadow");
  const enforced = fleet.rules.filter(
    ({ name }) => !shadows.some((it) => it.name === name),
  );
  /** @type {Map<number, number[]>} */
  const steps = new Map();
  for (const [start, allowed, denied] of enforced.flatMap((it) => it.history)) {
    const sum = steps.get(start) ?? [start, 0, 0];
    steps.set(start, [start, sum[1] + allowed, sum[2] + denied]);
  }
  return [...steps.values()];
}

/** @type {(history: number[][], fleet: Status["fleet"]) => HTMLElement} */
export function chart(history, { now_ms: now, step_ms: step }) {
  const tallest = Math.max(
    0,
    ...history.map(([, allowed, denied]) => allowed + denied),
  );
  const [allowed, denied] = totalsOf(history);
  const drawing = shape("svg", {
    class: "chart",
    role: "img",
    "aria-label": `In the last 5 minutes: ${allowed} allowed, ${denied} denied`,
    viewBox: `0 0 ${STEPS} 100`,
    preserveAspectRatio: "none",
  });
  for (const [start, ...counts] of history) {
    const x = STEPS - 1 - Math.floor((now - start) / step) + 0.1;
    let y = 100;
    counts.forEach((count, nth) => {
      if (count === 0) return;
      const height = Math.max(3, (94 * count) / tallest);
      y -= height;
      drawing.append(
        shape("rect", {
          class: ["admitted", "denied"][nth],
          x,
          width: 0.8,
          y,
          height,
        }),
      );
    });
  }
  drawing.append(shape("line", { x1: 0, x2: STEPS, y1: 100, y2: 100 }));
  const peak = tallest
    ? `The tallest bar is ${grouped(tallest)} in ${step / 1000} s.`
    : "There were no checks.";
  return element(
    "div",
    drawing,
    axis(["5 min ago", "now"]),
    element("p.hint", peak),
  );
}
