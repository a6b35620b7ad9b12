// Two workers in each language share a vendor that allows 5 calls in any second.

import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { test } from "node:test";
import { project } from "../programs.js";
import { eventually, PYTHON, start, startRedis } from "./rig.js";

const CALLS = 70;
const REFUSED = [22, 47];
const PAUSE_MS = 2000;
/** Calls that left before a worker had heard of a refusal arrive within this time. */
const IN_FLIGHT_MS = 300;

const programs = (redis, vendor) => ({
  "plain.py": `
import httpx
from ratewell import Store
from ratewell.httpx import PacedTransport
client = httpx.Client(transport=PacedTransport(Store("${redis}", timeout=30), "5/s"))
while True:
    client.get("${vendor}/plain.py").raise_for_status()`,
  "async.py": `
import asyncio, httpx
from ratewell import AsyncStore
from ratewell.httpx import AsyncPacedTransport
async def main():
    client = httpx.AsyncClient(transport=AsyncPacedTransport(AsyncStore("${redis}", timeout=30), "5/s"))
    while True:
        (await client.get("${vendor}/async.py")).raise_for_status()
asyncio.run(main())`,
  ...Object.fromEntries(
    ["first.mjs", "second.mjs"].map((name) => [
      name,
      `
import { Store } from "ratewell";
import { pacedFetch } from "ratewell/fetch";
const call = pacedFetch({ store: new Store("${redis}", { timeoutMs: 30_000 }), limit: "5/s" });
while ((await call("${vendor}/${name}")).ok);`,
    ]),
  ),
  "plain.php": `${phpClient(redis)}
while (true) {
    $client->get('${vendor}/plain.php');
}`,
  "pool.php": `${phpClient(redis)}
$calls = array_fill(0, 100, new GuzzleHttp\\Psr7\\Request('GET', '${vendor}/pool.php'));
(new GuzzleHttp\\Pool($client, $calls, ['concurrency' => 20, 'rejected' => fn () => exit(1)]))->promise()->wait();`,
});

const phpClient = (redis) => `<?php
require 'vendor/autoload.php';
$redis = new Redis();
$redis->connect('127.0.0.1', ${new URL(redis).port});
$stack = GuzzleHttp\\HandlerStack::create();
$stack->push(new Ratewell\\Guzzle\\Pacer(Ratewell\\Client::redis($redis, timeout: 30), '5/s'));
$client = new GuzzleHttp\\Client(['handler' => $stack, 'proxy' => '']);`;

const RUNNERS = { py: PYTHON, mjs: "node", php: "php" };

test("six workers keep under a vendor's limit, and back off together", async (t) => {
  const calls = [];
  const vendor = createServer((request, response) => {
    const isRefused = REFUSED.includes(calls.length);
    calls.push({ at: performance.now(), worker: request.url.slice(1) });
    const headers = isRefused ? { "Retry-After": PAUSE_MS / 1000 } : {};
    response.writeHead(isRefused ? 429 : 200, headers).end();
  }).listen(0, "127.0.0.1");
  await once(vendor, "listening");
  t.after(() => vendor.close().closeAllConnections());

  const [cwd, redis] = [await project(t), await startRedis(t)];
  const sources = programs(
    redis.url,
    `http://127.0.0.1:${vendor.address().port}`,
  );
  // A busy machine delays calls while programs start, so each starts after the last has called.
  const workers = [];
  for (const [name, source] of Object.entries(sources)) {
    writeFileSync(`${cwd}/${name}`, source);
    workers.push(start(t, [RUNNERS[name.split(".")[1]], name], { cwd }));
    await eventually(() => calls.some((call) => call.worker === name));
  }
  await eventually(() => calls.length > CALLS, 60_000);
  assert.deepEqual(
    workers.map((worker) => worker.exitCode),
    Array(6).fill(null),
  );

  const times = calls.slice(0, CALLS + 1).map((call) => call.at);
  for (const [nth, at] of times.entries())
    assert.ok(
      nth < 5 || at - times[nth - 5] >= 1000,
      `call ${nth} was over the limit`,
    );
  for (const refusal of REFUSED.map((nth) => times[nth])) {
    const inPause = (at) =>
      at > refusal + IN_FLIGHT_MS && at < refusal + PAUSE_MS;
    assert.deepEqual(times.filter(inPause), []);
  }
  const steps = times.slice(5).map((at, nth) => [times[nth], at]);
  const hasNoPause = ([from, to]) =>
    !REFUSED.some((nth) => times[nth] <= to && from < times[nth] + PAUSE_MS);
  const spans = steps.filter(hasNoPause).map(([from, to]) => to - from);
  const share = (1000 * spans.length) / spans.reduce((sum, span) => sum + span);
  t.diagnostic(`they used ${(100 * share).toFixed(1)}% of the limit`);
  assert.ok(share >= 0.8);
});
