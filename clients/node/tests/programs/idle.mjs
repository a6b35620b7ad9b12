// Ends with a store idle and a reservation open, but not before its waits are
// over.
import { Store } from "ratewell";

const store = new Store(process.argv[2], { timeoutMs: 30_000 });
globalThis.held = await store.reserve("1 concurrent", "jobs");
await store.wait("1/100ms", "vendor");
store
  .wait("1/100ms", "vendor")
  .then((decision) => console.log(decision.allowed));
