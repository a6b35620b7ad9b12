// Middleware when clients hang up, open WebSockets or come through proxies.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { get as httpGet } from "node:http";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { serve } from "@hono/node-server";
import express from "express";
import { Hono } from "hono";
import { Store } from "ratewell";
import { rateLimit as forExpress } from "ratewell/express";
import { rateLimit as forHono } from "ratewell/hono";
import { WebSocket } from "ws";
import {
  clientOf,
  eventually,
  PATIENT,
  RULES,
  startRedis,
  warningsDuring,
} from "./rig.mjs";
import { FRAMEWORKS, HERE } from "./servers.mjs";

/** Some warnings come once in a process, so each of these has its own. */
const runAlone = (name, env) =>
  promisify(execFile)(
    process.execPath,
    [new URL(`programs/${name}`, import.meta.url).pathname],
    { env },
  );

async function twoSlots(t, start) {
  const store = new Store((await startRedis(t)).url, PATIENT);
  const server = await start({ limit: "2 concurrent", store, key: () => "k" });
  await clientOf(t, server);
  const held = async () =>
    (await store.peek("2 concurrent", "s:k", { secret: true })).used;
  return { held, place: `127.0.0.1:${server.address().port}` };
}

async function hangUpWhen(place, isReady) {
  let isAnswered = false;
  const request = httpGet(`http://${place}/`, () => (isAnswered = true)).on(
    "error",
    () => {},
  );
  await eventually(() => isAnswered || isReady());
  request.destroy();
  // So that the server sees it.
  await sleep(50);
}

const statusesOf = async (get, ...forwarded) => {
  const statuses = [];
  for (const value of forwarded)
    statuses.push((await get("/", { "x-forwarded-for": value })).status);
  return statuses;
};

for (const [name, start] of Object.entries(FRAMEWORKS)) {
  test(`${name} holds a slot until the handler ends, though its client has gone`, async (t) => {
    const working = [];
    const work = () => new Promise((resolve) => working.push(resolve));
    const { held, place } = await twoSlots(t, (options) =>
      start(options, { work }),
    );
    for (let nth = 0; nth < 10; nth++) {
      const before = working.length;
      await hangUpWhen(place, () => working.length > before);
    }
    assert.deepEqual([working.length, await held()], [2, 2]);
    // In Fastify, a handler that returns nothing then sends nothing.
    working[0]("done");
    working[1]();
    await eventually(async () => (await held()) === 0);
  });

  test(`${name} holds a slot for as long as a WebSocket is open`, async (t) => {
    const { held, place } = await twoSlots(t, start);
    const [sockets, greeted] = [[], []];
    for (let nth = 0; nth < 4; nth++) {
      const socket = new WebSocket(`ws://${place}/socket`).on(
        "error",
        () => {},
      );
      sockets.push(socket);
      greeted.push(
        await new Promise((resolve) =>
          socket
            .on("message", () => resolve(true))
            .on("close", () => resolve(false)),
        ),
      );
    }
    const heldWhileOpen = await held();
    for (const socket of sockets) socket.close();
    assert.deepEqual([greeted, heldWhileOpen], [[true, true, false, false], 2]);
    await eventually(async () => (await held()) === 0);
  });

  test(`${name} says once that it is behind a proxy that no setting names`, async () => {
    for (const [FORWARDED, count] of [
      ["192.0.2.1", 1],
      ["", undefined],
    ]) {
      const { stderr } = await runAlone("visited.mjs", {
        FRAMEWORK: name,
        FORWARDED,
        RATEWELL_STORE: "memory",
      });
      assert.equal(stderr.match(/trustedProxies/g)?.length, count);
    }
  });
}

test("a handler that streams by hand holds its slot while it writes", async (t) => {
  let timer;
  t.after(() => clearInterval(timer));
  const { held, place } = await twoSlots(t, (options) =>
    express()
      .use(
        forExpress(options),
        (_, response) => (timer = setInterval(() => response.write("."), 20)),
      )
      .listen(HERE),
  );
  await hangUpWhen(place, () => false);
  await sleep(1500);
  assert.equal(await held(), 1);
  clearInterval(timer);
  await eventually(async () => (await held()) === 0);
});

for (const name of ["express", "fastify"]) {
  test(`in ${name} the narrower setting for proxies wins`, async (t) => {
    const [forged, apart] = [
      ["198.51.100.1, 192.0.2.1", "198.51.100.2, 192.0.2.1"],
      ["192.0.2.1", "192.0.2.2"],
    ];
    for (const [trustProxy, trustedProxies, forwarded, second] of [
      [true, ["127.0.0.1"], forged, 429],
      [true, ["127.0.0.1"], apart, 200],
      [true, ["10.0.0.0/8"], apart, 429],
      ["loopback", ["0.0.0.0/0"], forged, 429],
      ["loopback", undefined, apart, 200],
    ]) {
      const get = await clientOf(
        t,
        FRAMEWORKS[name](
          { limit: "1/d", store: "memory", trustedProxies },
          { trustProxy },
        ),
      );
      assert.deepEqual(await statusesOf(get, ...forwarded), [200, second]);
    }
  });
}

test("Hono says once that it has no address", async (t) => {
  const warnings = warningsDuring(t);
  const app = new Hono().use(forHono({ limit: "9/d", store: "memory" }));
  // A server that is not Node's gives no socket.
  const get = await clientOf(
    t,
    serve({ ...HERE, fetch: (request) => app.fetch(request) }),
  );
  await Promise.all([get("/"), get("/")]);
  assert.deepEqual(
    warnings.map((it) => it.includes("`address`")),
    [true],
  );
});

test("two routes that share a limit by accident are named once", async (t) => {
  const [warnings, { url }] = [warningsDuring(t), await startRedis(t)];
  const own = (limit, key) =>
    forExpress({ limit, key, store: new Store(url, PATIENT) });
  const app = express()
    .use("/search", own("4/min"))
    .use("/keyed", own("4/min", "header:x-api-key"))
    .use("/signup", own("4/min"))
    .use("/third", own("4/min"));
  const get = await clientOf(t, app.listen(HERE));
  for (const path of ["/search", "/search", "/keyed"])
    await get(path, { "x-api-key": "a" });
  assert.deepEqual(warnings, []);
  for (const path of ["/signup", "/signup", "/third"]) await get(path);
  assert.deepEqual(
    warnings.map((it) => it.includes("`name`")),
    [true],
  );
});

test("a plan that no rule has is named once", async (t) => {
  const warnings = warningsDuring(t);
  const get = await clientOf(
    t,
    FRAMEWORKS.express({
      rules: RULES,
      store: "memory",
      plan: (request) => request.query.plan,
    }),
  );
  for (const plan of ["pro", "Pro", "Pro"]) await get(`/?plan=${plan}`);
  assert.deepEqual(
    warnings.map((it) => it.includes('"Pro"')),
    [true],
  );
});

test("with no store, workers use RATEWELL_STORE or say that they count alone", async (t) => {
  const worker = async (RATEWELL_STORE) => {
    const { stdout, stderr } = await runAlone("visited.mjs", {
      FRAMEWORK: "express",
      RATEWELL_STORE,
    });
    return [stdout.trim(), stderr.match(/RATEWELL_STORE/g)?.length];
  };
  const { url } = await startRedis(t);
  assert.deepEqual(
    [await worker(url), await worker(url), await worker("")],
    [
      ["200", undefined],
      ["429", undefined],
      ["200", 1],
    ],
  );
});
