// Real applications, two of each on one Redis.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Readable } from "node:stream";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { serve } from "@hono/node-server";
import express from "express";
import Fastify from "fastify";
import { Hono } from "hono";
import { Store } from "ratewell";
import { rateLimit as forExpress } from "ratewell/express";
import { rateLimit as forFastify } from "ratewell/fastify";
import { rateLimit as forFetch } from "ratewell/fetch";
import { rateLimit as forHono } from "ratewell/hono";
import { RatewellStorage } from "ratewell/nestjs";
import { startNest } from "./nest.mjs";
import { clientOf, eventually, PATIENT, RULES, startRedis } from "./rig.mjs";

const HERE = { port: 0, host: "127.0.0.1", hostname: "127.0.0.1" };

async function* chunks(path) {
  do {
    yield Buffer.from("ok");
    await sleep(20, null, { ref: false });
  } while (path === "/stream");
}

const webResponse = (request) =>
  new Response(ReadableStream.from(chunks(new URL(request.url).pathname)));

// Each starts a server under these limiters, the outermost first.
const FRAMEWORKS = {
  express(limiters) {
    const app = express().use(limiters.map(forExpress));
    return app
      .use((request, response) =>
        Readable.from(chunks(request.path)).pipe(response),
      )
      .listen(HERE);
  },
  async fastify(limiters) {
    const app = Fastify();
    for (const options of limiters)
      app.addHook("onRequest", forFastify(options));
    await app
      .get("/*", (request, reply) =>
        reply.send(Readable.from(chunks(request.url))),
      )
      .listen(HERE);
    return app.server;
  },
  hono(limiters) {
    const app = new Hono()
      .use(...limiters.map(forHono))
      .get("*", (context) => webResponse(context.req.raw));
    return serve({ ...HERE, fetch: app.fetch });
  },
  fetch(limiters) {
    const [outer, inner = (request, address, next) => next()] =
      limiters.map(forFetch);
    const fetch = (request) =>
      outer(request, null, () =>
        inner(request, null, () => webResponse(request)),
      );
    return serve({ ...HERE, fetch });
  },
};

async function assertAdmitsTwenty(clients, retryAfter) {
  const ask = (_, nth) =>
    clients[nth % 2]("/api/items", { "x-api-key": "acme" });
  const replies = await Promise.all(Array.from({ length: 60 }, ask));
  const allowed = replies.filter((reply) => reply.ok);
  const remaining = allowed.map((reply) =>
    Number(reply.headers.get("x-ratelimit-remaining")),
  );
  assert.deepEqual(
    remaining.sort((a, b) => a - b),
    [...Array(20).keys()],
  );
  assert.ok(allowed.every((reply) => !reply.headers.has("retry-after")));
  for (const denial of replies.filter((reply) => !reply.ok)) {
    assert.equal(denial.status, 429);
    assert.ok(Math.abs(denial.headers.get("retry-after") - retryAfter) < 60);
  }
}

for (const [name, start] of Object.entries(FRAMEWORKS)) {
  test(`${name} admits exactly the limit`, async (t) => {
    const { url } = await startRedis(t);
    const one = () =>
      clientOf(t, start([{ rules: RULES, store: new Store(url, PATIENT) }]));
    const clients = [await one(), await one()];
    await assertAdmitsTwenty(clients, 366 * 86400);
    const denial = await clients[0]("/api/%69tems", { "x-api-key": "acme" });
    assert.equal(
      denial.headers.get("content-type"),
      "application/problem+json",
    );
    assert.equal((await denial.json()).status, 429);
    assert.equal(
      (await clients[0]("/api/items", { "x-api-key": "other" })).status,
      200,
    );
    assert.equal((await clients[0]("/free")).headers.get("ratelimit"), null);
  });

  test(`${name} frees a slot at the end of a response, and at a hang-up`, async (t) => {
    const store = new Store((await startRedis(t)).url, PATIENT);
    const get = await clientOf(
      t,
      start([{ limit: "1 concurrent", store, key: () => "jobs" }]),
    );
    const isFree = async () =>
      (await store.peek("1 concurrent", "jobs")).allowed;
    assert.equal(await (await get("/short")).text(), "ok");
    await eventually(isFree);
    const reader = (await get("/stream")).body.getReader();
    await reader.read();
    assert.equal((await get("/short")).status, 429);
    await reader.cancel();
    await eventually(isFree);
  });

  test(`${name} tells of the closer of nested limiters`, async (t) => {
    for (const limits of [
      ["2/d", "9/d"],
      ["9/d", "2/d"],
    ]) {
      const get = await clientOf(t, start(limits.map((limit) => ({ limit }))));
      const replies = [await get("/"), await get("/"), await get("/")];
      const told = replies.map(
        ({ status, headers }) =>
          `${status} ${headers.get("x-ratelimit-remaining")}`,
      );
      assert.deepEqual(told, ["200 1", "200 0", "429 0"]);
    }
  });

  test(`${name} believes only a trusted proxy`, async (t) => {
    for (const [trustedProxies, status] of [
      [[], 429],
      [["127.0.0.1"], 200],
    ]) {
      const get = await clientOf(t, start([{ limit: "1/d", trustedProxies }]));
      await get("/", { "x-forwarded-for": "192.0.2.1" });
      assert.equal(
        (await get("/", { "x-forwarded-for": "192.0.2.2" })).status,
        status,
      );
    }
  });
}

test("functions choose the limit, the key, the cost and the denial", async (t) => {
  const options = {
    limit: async (request) => (request.path === "/staff" ? null : "5/d"),
    key: (request) => request.path,
    cost: () => 3,
    onDenial: (request, response, decision) =>
      response.status(402).send(decision.reason),
  };
  const get = await clientOf(t, FRAMEWORKS.express([options]));
  for (const user of ["alice", "bob", "staff", "staff"])
    assert.equal((await get(`/${user}`)).status, 200);
  const denial = await get("/alice");
  assert.deepEqual(
    [denial.status, await denial.text(), denial.headers.has("retry-after")],
    [402, "limit", true],
  );
});

test("a function chooses the plan", async (t) => {
  const get = await clientOf(
    t,
    FRAMEWORKS.express([
      { rules: RULES, plan: async (request) => request.query.plan },
    ]),
  );
  assert.equal(
    (await get("/api/?plan=pro")).headers.get("x-ratelimit-limit"),
    "100",
  );
  assert.equal((await get("/api/")).headers.get("x-ratelimit-limit"), "20");
});

test("functions give the billing day", async (t) => {
  const calendar = {
    anchor: () => "2026-03-01",
    timezone: async () => "Asia/Tokyo",
  };
  const get = await clientOf(
    t,
    FRAMEWORKS.express([{ rules: RULES, ...calendar }]),
  );
  const renewal = (await get("/billed")).headers.get("x-ratelimit-reset");
  assert.match(
    new Date(renewal * 1000 + 9 * 3600_000).toISOString(),
    /-03-01T00:00/,
  );
});

test("an onDenial that returns a Response is an error, and no hang", async (t) => {
  const get = await clientOf(
    t,
    FRAMEWORKS.fastify([{ limit: "0/s", onDenial: () => new Response() }]),
  );
  assert.match(await (await get("/")).text(), /must send/);
});

test("a mistake in the options shows at the start", () => {
  assert.throws(() => forExpress({}), /either/);
  assert.throws(() => forExpress({ limit: "many" }), /many/);
  assert.throws(() => forExpress({ limit: "1/d", windowMs: 5 }), /windowMs/);
  assert.throws(
    () => forExpress({ limit: "1/d", key: "x-api-key" }),
    /header:NAME/,
  );
  assert.throws(() => forExpress({ rules: RULES, cost: 2 }), /the file has/);
});

test("NestJS admits exactly the limit, and then blocks", async (t) => {
  const { url } = await startRedis(t);
  const throttler = { ttl: 3_600_000, limit: 20, blockDuration: 7_200_000 };
  const one = () =>
    clientOf(
      t,
      startNest(throttler, new RatewellStorage(new Store(url, PATIENT))),
    );
  await assertAdmitsTwenty([await one(), await one()], 7200);
});

// After the short outage, the application is told to stop before Redis is back.
for (const millis of [20_000, 500]) {
  test(`Express rides out an outage of ${millis} ms`, async (t) => {
    const redis = await startRedis(t);
    const program = new URL("programs/billed.mjs", import.meta.url).pathname;
    const app = spawn(process.execPath, [program, redis.url]);
    t.after(() => app.kill("SIGKILL"));
    const [port] = await once(app.stdout, "data");
    const ended = once(app, "exit");
    let [requests, used] = [0, 0];
    async function callFor(length) {
      for (const end = Date.now() + length; Date.now() < end; await sleep(10)) {
        const tokens = ++requests % 700;
        const url = `http://127.0.0.1:${Number(port)}/?tokens=${tokens}`;
        assert.equal((await fetch(url)).status, 200);
        used += tokens;
      }
    }

    await callFor(500);
    redis.process.kill("SIGSTOP");
    await callFor(millis);
    if (millis < 1000) await sleep(500, app.kill("SIGTERM"));
    redis.process.kill("SIGCONT");
    if (millis > 1000) await callFor(1000).then(() => app.kill("SIGTERM"));
    await ended;

    const store = new Store(redis.url, PATIENT);
    assert.equal((await store.peek("10000000/month", "tokens")).used, used);
    const counted = store.peek("100000/month", "s:requests", { secret: true });
    assert.equal((await counted).used, requests);
  });
}
