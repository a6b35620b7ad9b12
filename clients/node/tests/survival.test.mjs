import assert from "node:assert/strict";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { Limit, Store } from "ratewell";
import {
  eventually,
  freePort,
  PATIENT,
  runProgram,
  startRedis,
  testOnBothStores,
} from "./rig.mjs";

testOnBothStores(
  "a process lives as long as its calls, and no longer",
  async (_, url) => {
    assert.equal(await runProgram("idle.mjs", url), "true");
  },
);

test("a dead Redis keeps no process alive", async () => {
  process.env.NODE_NO_WARNINGS = "1";
  const printed = runProgram(
    "idle.mjs",
    `redis://127.0.0.1:${await freePort()}`,
  );
  delete process.env.NODE_NO_WARNINGS;
  assert.equal(await printed, "true");
});

testOnBothStores("worker threads", async (_, url) => {
  // Each has a memory of its own.
  assert.equal(
    await runProgram("workers.mjs", url),
    url === "memory" ? "600" : "150",
  );
});

test("a cluster", async (t) => {
  assert.equal(
    await runProgram("cluster.mjs", (await startRedis(t)).url),
    "250",
  );
});

test("prefetched units go back at exit", async (t) => {
  const { url } = await startRedis(t);
  assert.equal(await runProgram("prefetch.mjs", url), "1000 true");
  const decision = await new Store(url, PATIENT).peek(
    new Limit("100000/d", { algorithm: "fixed-window" }),
    "busy",
  );
  assert.equal(decision.used, 1000);
});

test("prefetched units go back when asked", async (t) => {
  const store = new Store((await startRedis(t)).url, PATIENT);
  const limit = new Limit("100000/d", {
    algorithm: "fixed-window",
    prefetch: "60s",
  });
  for (let nth = 0; nth < 1000; nth++) await store.check(limit, "busy");
  assert.ok(store.stats().prefetchedChecks > 0);
  await store.returnPrefetched();
  assert.equal((await store.peek(limit, "busy")).used, 1000);
});

test("close writes back what an outage left", async (t) => {
  const redis = await startRedis(t);
  const store = new Store(redis.url, { timeoutMs: 500 });
  await store.check("1000/month", "acme", { cost: 100 });
  redis.process.kill("SIGSTOP");
  await store.check("1000/month", "acme", { cost: 20 });
  assert.ok((await store.record("1000/month", "acme", { cost: 3 })).degraded);
  assert.ok(store.stats().backlog > 0);
  redis.process.kill("SIGCONT");
  await eventually(() => store.close());
  const other = new Store(redis.url, PATIENT);
  assert.equal((await other.peek("1000/month", "acme")).used, 123);
});

test("usage outlasts a process that ends in an outage", async (t) => {
  const redis = await startRedis(t);
  process.env.NODE_NO_WARNINGS = "1";
  const ended = runProgram("outage.mjs", redis.url, redis.process.pid);
  delete process.env.NODE_NO_WARNINGS;
  await ended;
  redis.process.kill("SIGCONT");
  const used = async (store) => (await store.peek("1000/month", "acme")).used;
  const spool = join(tmpdir(), "elsewhere");
  assert.ok((await used(new Store(redis.url, { ...PATIENT, spool }))) < 123);
  const successor = new Store(redis.url, PATIENT);
  await eventually(async () => (await used(successor)) === 123);
});
