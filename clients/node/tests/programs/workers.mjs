// Threads race on one key, after others were ended in the middle of their
// calls.
import { once } from "node:events";
import {
  isMainThread,
  parentPort,
  Worker,
  workerData,
} from "node:worker_threads";

if (isMainThread) {
  const start = (job) =>
    new Worker(new URL(import.meta.url), {
      workerData: { job, url: process.argv[2] },
    });
  for (let nth = 0; nth < 5; nth++) {
    const worker = start("endless");
    await once(worker, "message");
    await worker.terminate();
  }
  const counts = await Promise.all(
    [1, 2, 3, 4].map(() => once(start("race"), "message")),
  );
  console.log(`${counts.flat().reduce((sum, count) => sum + count)}`);
} else {
  const { Store } = await import("ratewell");
  const store = new Store(workerData.url, { timeoutMs: 30_000 });
  const many = (call) => Promise.all(Array.from({ length: 200 }, call));
  while (workerData.job === "endless") {
    many(() => store.wait("1/20ms", "paced"));
    await many(() => store.check("9/s", "busy"));
    parentPort.postMessage("busy");
  }
  parentPort.postMessage(
    (await many(() => store.check("150/366d", "shared"))).filter(
      (it) => it.allowed,
    ).length,
  );
}
