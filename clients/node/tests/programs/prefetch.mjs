import { Limit, Store } from "ratewell";

const store = new Store(process.argv[2], { timeoutMs: 30_000 });
const limit = new Limit("100000/d", {
  algorithm: "fixed-window",
  prefetch: "60s",
});
let allowed = 0;
for (let nth = 0; nth < 1000; nth++)
  allowed += (await store.check(limit, "busy")).allowed;
console.log(`${allowed} ${store.stats().prefetchedChecks > 0}`);
