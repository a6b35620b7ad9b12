// Tries what differs between platforms, and prints the count of the limit that
// they share. Its argument is the store's URL.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { isMainThread, Worker } from "node:worker_threads";

if (isMainThread) {
  // Our threads outlive a worker, so the addon must stay loaded after the only
  // one that had it has ended.
  await once(
    new Worker(new URL(import.meta.url), { argv: [process.argv[2]] }),
    "exit",
  );
  await sleep(1500);
}

const { Limit, Store } = await import("ratewell");
const store = new Store(process.argv[2], {
  timeoutMs: 30_000,
  onFailure: "throw",
});
const key = randomUUID();

const racers = Array.from({ length: 50 }, () => store.check("20/d", key));
assert.equal((await Promise.all(racers)).filter((it) => it.allowed).length, 20);

const holder = await store.reserve("1 concurrent", key);
const waiter = store.reserve("1 concurrent", key, { waitMs: 30_000 });
while (store.stats().waiters === 0) await sleep(10);
await holder.settle();
await (await waiter).settle();

const inTokyo = await store.check(
  new Limit("9/month", { timezone: "Asia/Tokyo" }),
  key,
);
const renewal = Number(inTokyo.headers()["X-RateLimit-Reset"]);
assert.match(new Date((renewal + 9 * 3600) * 1000).toISOString(), /-01T00:00/);

if (isMainThread) console.log((await store.check("100/h", "everyone")).used);
