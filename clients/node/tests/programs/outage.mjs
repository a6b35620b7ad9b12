// Freezes its Redis, and ends before Redis is back.

import { Store } from "ratewell";

const [url, redisId] = process.argv.slice(2);
const store = new Store(url, { timeoutMs: 500 });
await store.check("1000/month", "acme", { cost: 100 });
process.kill(Number(redisId), "SIGSTOP");
await store.check("1000/month", "acme", { cost: 20 });
await store.record("1000/month", "acme", { cost: 3 });
