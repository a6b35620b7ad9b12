// pacedFetch, against a vendor that answers as each call's query says.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { DeniedError, ManualClock, Store } from "ratewell";
import { pacedFetch } from "ratewell/fetch";
import { eventually } from "./rig.mjs";

async function setUp(t, options = {}) {
  const bodies = [];
  const server = createServer(async (request, response) => {
    const query = new URL(request.url, "http://vendor").searchParams;
    bodies.push((await request.toArray()).join(""));
    if (query.has("after"))
      response.writeHead(429, { "Retry-After": query.get("after") });
    if (query.has("spent"))
      response.writeHead(200, { RateLimit: '"a";r=0;t=9' });
    if (query.has("stream")) response.write("part");
    else if (!query.has("hang")) response.end("whole");
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  const [host, clock] = [
    `127.0.0.1:${server.address().port}`,
    new ManualClock(),
  ];
  const store = new Store({ clock });
  const paced = pacedFetch({
    store,
    limit: ["5/s", "1 concurrent"],
    ...options,
  });
  return {
    bodies,
    clock,
    paced,
    url: `http://${host}/`,
    call: (query, init) => paced(`http://${host}/?${query}`, init),
    held: () =>
      sleep(0).then(async () => (await store.peek("1 concurrent", host)).used),
  };
}

test("calls wait for their turn, with a margin", async (t) => {
  const { call, clock } = await setUp(t, { limit: "5/s" });
  for (let nth = 0; nth < 6; nth++) await call("");
  assert.equal(clock.now, 1100);
});

test("a refused call is sent again only where that is safe", async (t) => {
  const stream = () => ({
    method: "PUT",
    body: ReadableStream.from(["a"]),
    duplex: "half",
  });
  for (const [init, attempts] of [
    [{}, 3],
    [{ method: "put", body: "a" }, 3],
    [{ method: "POST", body: "a", headers: { "Idempotency-Key": "1" } }, 3],
    [{ method: "POST", body: "a" }, 1],
    [stream(), 1],
  ]) {
    const { call, bodies, clock, held } = await setUp(t);
    const response = await call("after=7", init);
    assert.deepEqual([response.status, await response.text()], [429, "whole"]);
    assert.deepEqual(bodies, Array(attempts).fill(init.body ? "a" : ""));
    assert.deepEqual([clock.now, await held()], [(attempts - 1) * 7000, 0]);
  }
});

test("a vendor's figure is capped, and nonsense is ignored", async (t) => {
  for (const [query, pause] of [
    ["after=soon", 0],
    ["after=-1", 0],
    ["after=999999999", 30_000],
    ["spent", 9000],
  ]) {
    const { call, bodies, clock } = await setUp(t, { maxPauseMs: 30_000 });
    await (await call(query)).text();
    await call("");
    assert.deepEqual([bodies.length, clock.now], [2, pause]);
  }
});

test("with no turn, a retry gives the refusal and a new call throws", async (t) => {
  const { call, bodies, held } = await setUp(t, { waitMs: 1000 });
  assert.equal(await (await call("after=7")).text(), "whole");
  await assert.rejects(call(""), DeniedError);
  assert.deepEqual([bodies.length, await held()], [1, 0]);
});

test("a slot is held until the body ends, however it ends", async (t) => {
  const { call, paced, url, held } = await setUp(t);
  const whole = await paced(new Request(url));
  assert.deepEqual([whole.url, await held()], [url, 1]);
  assert.equal(await whole.text(), "whole");
  assert.equal(await held(), 0);
  await (await call("stream")).body.cancel();
  assert.equal(await held(), 0);

  const controller = new AbortController();
  await call("stream", { signal: controller.signal });
  controller.abort();
  assert.equal(await held(), 0);
  await assert.rejects(call("hang", { signal: AbortSignal.timeout(50) }));
  assert.equal(await held(), 0);
  const copy = (await call("")).clone();
  assert.deepEqual([copy.url, await copy.text()], [`${url}?`, "whole"]);
  await call("");
  await eventually(async () => (await held()) === 0);
});

test("a call that is cancelled in line gives up its turn", async () => {
  const store = new Store();
  const paced = pacedFetch({
    store,
    limit: "1/30s",
    key: "k",
    fetch: async () => new Response(),
  });
  await paced("http://vendor.test");
  await assert.rejects(
    paced("http://vendor.test", { signal: AbortSignal.timeout(50) }),
  );
  await eventually(async () => (await store.peek("1/30s", "k")).used === 1);
});

test("a mistake in the options shows at the start", () => {
  const store = "memory";
  assert.throws(() => pacedFetch({ store }), /1 to 16 limits/);
  assert.throws(
    () => pacedFetch({ store, limit: "5/s", retries: -1 }),
    /retries|0/,
  );
  assert.throws(() => pacedFetch({ store, limit: "5/s", wait: 1 }), /waitMs/);
  assert.throws(
    () => pacedFetch({ store, limit: "5/s", maxPauseMs: 1e9 }),
    /24h/,
  );
});
