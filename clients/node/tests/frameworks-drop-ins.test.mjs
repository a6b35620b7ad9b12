// One application on another limiter's own storage, and on ours.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import express from "express";
import { rateLimit } from "express-rate-limit";
import { Store } from "ratewell";
import { RatewellStore } from "ratewell/express-rate-limit";
import { RatewellStorage } from "ratewell/nestjs";
import { startNest } from "./nest.mjs";
import { clientOf, PATIENT, startRedis, warningsDuring } from "./rig.mjs";

/** Gives the statuses. Each step is a path, or milliseconds to sleep. */
async function assertSameAnswers(t, start, steps) {
  const stores = [
    undefined,
    new Store(),
    new Store((await startRedis(t)).url, PATIENT),
  ];
  await stores[2].failure();
  const clients = await Promise.all(stores.map((it) => clientOf(t, start(it))));
  const statuses = [];
  for (const step of steps) {
    if (typeof step === "number") {
      await sleep(step);
      continue;
    }
    const [theirs, ...ours] = await Promise.all(
      clients.map(async (get) => answerOf(await get(step))),
    );
    for (const answer of ours) {
      assert.deepEqual(answer.exact, theirs.exact);
      // The three are asked at slightly different times.
      answer.times.forEach((time, nth) =>
        assert.ok(
          Math.abs(time - theirs.times[nth]) <= 2,
          `${answer.times} for ${theirs.times}`,
        ),
      );
    }
    statuses.push(theirs.exact.status);
  }
  return statuses.join(" ");
}

async function answerOf(reply) {
  const named = (...names) => names.map((name) => reply.headers.get(name));
  return {
    exact: {
      status: reply.status,
      body: await reply.text(),
      names: [...reply.headers.keys()],
      counts: named(
        "x-ratelimit-limit",
        "x-ratelimit-remaining",
        "ratelimit-policy",
      ),
    },
    times: named("retry-after", "x-ratelimit-reset").map(Number),
  };
}

const ITEMS = "/api/items";
const times = (count, path = ITEMS) => Array(count).fill(path);

describe("NestJS", () => {
  for (const [throttler, steps, expected] of [
    [{ ttl: 60_000, limit: 2 }, times(4), "200 200 429 429"],
    [
      { ttl: 60_000, limit: 1, blockDuration: 1500 },
      [...times(3), 1600, ...times(2)],
      "200 429 429 200 429",
    ],
    [
      { ttl: 1000, limit: 1, blockDuration: 60_000 },
      [...times(2), 1100, ITEMS],
      "200 429 429",
    ],
    [{ ttl: 60_000, limit: 2, blockDuration: 0 }, times(3), "200 200 429"],
    [{ ttl: 60_000, limit: 2.5 }, times(3), "200 200 429"],
    [
      { ttl: 60_000, limit: 2.5, blockDuration: 0 },
      times(4),
      "200 200 200 429",
    ],
    [{ ttl: 60_000, limit: Infinity }, times(2), "200 200"],
    [{ ttl: 60_000, limit: 2_000_000 }, times(2), "200 200"],
    [{ ttl: 60_000, limit: 0 }, times(2), "429 429"],
    [{ ttl: 0, limit: 1 }, times(3), "200 200 200"],
    [{ ttl: 60_000.5, limit: 1 }, times(2), "200 429"],
  ]) {
    test(Object.entries(throttler).join(" "), async (t) => {
      const start = (store) =>
        startNest(throttler, store && new RatewellStorage(store));
      assert.equal(await assertSameAnswers(t, start, steps), expected);
    });
  }
});

function startExpress(store) {
  const limiter = (options, own) =>
    rateLimit({
      windowMs: 60_000,
      limit: 2,
      standardHeaders: true,
      store: store && new RatewellStore(store, own),
      ...options,
    });
  const plain = limiter();
  const answer = (request, response) =>
    response
      .status(Number(request.query.status ?? 200))
      .json(request.rateLimit.used);
  return express()
    .get("/plain", plain, answer)
    .get("/other", limiter({ limit: 1 }), answer)
    .get("/short", limiter({ windowMs: 1500, limit: 1 }), answer)
    .get(
      "/login",
      limiter({ skipSuccessfulRequests: true }, { prefix: "login" }),
      answer,
    )
    .get(
      "/plan",
      limiter({
        limit: (request) => Number(request.query.limit),
        keyGenerator: () => "k".repeat(5000),
      }),
      answer,
    )
    .get("/hits", async (request, response) =>
      response.json((await plain.getKey(request.ip))?.totalHits ?? "none"),
    )
    .get("/reset", async (request, response) =>
      response.json(await plain.resetKey(request.ip)),
    )
    .listen(0, "127.0.0.1");
}

describe("express-rate-limit", () => {
  for (const [name, steps, expected] of [
    [
      "counts, reads and resets",
      ["/hits", ...times(3, "/plain"), "/other", "/hits", "/reset", "/plain"],
      "200 200 200 429 200 200 200 200",
    ],
    ["a window ends", ["/short", "/short", 1600, "/short"], "200 429 200"],
    [
      "only failures count",
      [
        "/login",
        200,
        "/login?status=401",
        "/login",
        200,
        "/login?status=401",
        "/login",
      ],
      "200 401 200 401 429",
    ],
    [
      "a limit changes",
      ["/plan?limit=1", "/plan?limit=1", "/plan?limit=3", "/plan?limit=3"],
      "200 429 200 429",
    ],
  ]) {
    test(name, async (t) => {
      const warnings = warningsDuring(t);
      assert.equal(await assertSameAnswers(t, startExpress, steps), expected);
      assert.deepEqual(warnings, []);
    });
  }

  test("two limiters that would share their counts are named", async (t) => {
    const [warnings, store] = [warningsDuring(t), new Store()];
    for (let nth = 0; nth < 2; nth++)
      rateLimit({ store: new RatewellStore(store) });
    await sleep(0);
    assert.equal(warnings.filter((it) => it.includes("`prefix`")).length, 1);
  });

  test("it follows the failure policy", async (t) => {
    const redis = await startRedis(t);
    redis.process.kill("SIGKILL");
    for (const [onFailure, expected] of [
      ["local", [200, 429]],
      ["allow", [200, 200]],
      ["deny", [429, 429]],
    ]) {
      const get = await clientOf(
        t,
        startExpress(new Store(redis.url, { onFailure })),
      );
      assert.deepEqual(
        [(await get("/other")).status, (await get("/other")).status],
        expected,
      );
    }
  });
});
