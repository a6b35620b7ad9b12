// Prints checks a second, on 10,000 keys.
// Usage: node check.mjs ratewell|peer memory|callers REDIS_URL

import { Redis } from "ioredis";
import { RateLimiterMemory, RateLimiterRedis } from "rate-limiter-flexible";
import { Store } from "../../clients/node/dist/index.js";

const [who, kind, url] = process.argv.slice(2);
const inMemory = kind === "memory";
const keys = Array.from(
  { length: 10_000 },
  (_, nth) => `user:${(nth * 7919) % 10_000}`,
);
// Nothing is denied, since the peer's denial is a rejected promise, which is
// much slower.
const count = 10_000;
let next = 0;

/** @returns {(key: string) => Promise<unknown>} */
function contender() {
  if (who === "ratewell") {
    const store = new Store(inMemory ? null : url, {
      timeoutMs: 10_000,
      onFailure: "throw",
    });
    const limit = `${count}/h`;
    return (key) => store.check(limit, key);
  }
  const options = { points: count, duration: 3600 };
  const limiter = inMemory
    ? new RateLimiterMemory(options)
    : new RateLimiterRedis({ ...options, storeClient: new Redis(url) });
  return (key) => limiter.consume(key);
}

const check = contender();

/** @param {number} milliseconds */
async function rate(milliseconds) {
  const [started, first] = [performance.now(), next];
  async function caller() {
    while (performance.now() < started + milliseconds) {
      for (let nth = 0; nth < (inMemory ? 1000 : 10); nth++)
        await check(keys[next++ % keys.length]);
    }
  }
  await Promise.all(Array.from({ length: inMemory ? 1 : 256 }, caller));
  return ((next - first) * 1000) / (performance.now() - started);
}

await rate(500);
console.log(`${await rate(1000)}`);
process.exit();
