import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Limit, ManualClock, Store } from "ratewell";

const { start, timelines } = JSON.parse(
  readFileSync(new URL("../../../spec/timelines.json", import.meta.url)),
);
const roundedUp = (micros) => micros && Math.ceil(micros / 1000);

for (const { name, limit, steps } of timelines) {
  test(name, async () => {
    const { rate, ...options } = limit;
    const clock = new ManualClock();
    const store = new Store({ clock });
    for (const step of steps) {
      clock.set((start + step.t) / 1000);
      const own = {
        cost: step.cost,
        ...("at" in step && { at: (start + step.at) / 1000 }),
      };
      const decision = await store[step.op](
        new Limit(rate, options),
        "key",
        own,
      );
      const expected = {
        allowed: step.allowed,
        remaining: step.remaining,
        retryAfterMs: roundedUp(step.retry_after_us),
        resetAfterMs: roundedUp(step.reset_after_us),
      };
      for (const [field, value] of Object.entries(expected)) {
        if (value !== undefined)
          assert.equal(
            decision[field],
            value,
            `${field} of ${JSON.stringify(step)}`,
          );
      }
    }
  });
}
