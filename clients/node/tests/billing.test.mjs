// Overage, credits and past windows.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Limit, ManualClock, Store } from "ratewell";
import { testOnBothStores } from "./rig.mjs";

const quota = new Limit("10/year", { name: "api", overage: 5 });
const figures = (it) => [it.used, it.remaining, it.overage, it.credits];

testOnBothStores("the window, then credits, then overage", async (store) => {
  const grant = (id) => store.grant(quota, "acme", { amount: 4, id });
  assert.deepEqual(figures(await grant(1042n)), [0, 14, 0, 4]);
  assert.equal((await grant("1042")).credits, 4);
  const over = await store.check(quota, "acme", { cost: 16 });
  assert.deepEqual(figures(over), [16, 0, 2, 0]);
  assert.deepEqual(figures(over.results[0]), [16, 0, 2, 0]);
  assert.deepEqual((await store.usage(quota, "acme")).history, []);
  const rate = await store.check("10/min", "acme");
  assert.deepEqual(
    [rate.overage, rate.credits, rate.history],
    [null, null, null],
  );
});

testOnBothStores("a bad grant changes nothing", async (store) => {
  await store.grant(quota, "acme", { amount: 4, id: "a" });
  for (const [options, cause] of [
    [{ amount: NaN, id: "b" }, /amount must be/],
    [{ amount: "1", id: "b" }, /amount must be/],
    [{ amount: 1 }, /id must be/],
    [{ amount: 1, id: 2 ** 53 }, /id must be/],
    [{ amount: 5, id: "a" }, /another amount/],
  ]) {
    await assert.rejects(store.grant(quota, "acme", options), cause);
  }
  assert.equal((await store.usage(quota, "acme")).credits, 4);
  assert.throws(() => new Limit("1/month", { keep: 401 }), /0 to 400/);
});

test("a closed window is in the history", async () => {
  const from = Date.UTC(2027, 0, 1);
  const clock = new ManualClock(from);
  const store = new Store({ clock });
  const meter = new Limit("unlimited/d", { timezone: "UTC", keep: 90 });
  await store.check(meter, "acme", { cost: 7 });
  clock.advance(30 * 86_400_000);
  assert.deepEqual((await store.usage(meter, "acme")).history, [
    { from, to: from + 86_400_000, used: 7, overage: 0, creditsUsed: 0 },
  ]);
});
