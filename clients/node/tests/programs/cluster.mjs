// Four processes race on one key.
import cluster from "node:cluster";
import { once } from "node:events";
import { Store } from "ratewell";

const store = new Store(process.argv[2], { timeoutMs: 30_000 });
const decisions = await Promise.all(
  Array.from({ length: 100 }, () => store.check("250/366d", "shared")),
);
const admitted = decisions.filter((it) => it.allowed).length;
if (cluster.isPrimary) {
  const counts = await Promise.all(
    [1, 2, 3, 4].map(() => once(cluster.fork(), "message")),
  );
  console.log(`${counts.reduce((sum, [count]) => sum + count, admitted)}`);
  cluster.disconnect();
} else {
  process.send(admitted);
}
