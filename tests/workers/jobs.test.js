// The recipe for jobs, as the manual has it, on two real workers of each kind.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { project } from "../programs.js";
import { eventually, PYTHON, start, startRedis } from "./rig.js";

const PAGE = readFileSync("docs/guides/jobs.md", "utf8");
const TENANTS = [...Array(24).fill("busy"), "quiet", "quiet"];

const QUEUES = {
  Celery: {
    language: "py",
    file: "tasks.py",
    rest: `
import time

def run_export(tenant):
    started = time.time()
    time.sleep(0.1)
    with open("runs", "a") as runs:
        runs.write(f"{tenant} {started * 1000} {time.time() * 1000}\\n")
`,
    enqueue: [
      PYTHON,
      "-c",
      `import tasks\nfor it in ${JSON.stringify(TENANTS)}: tasks.export.delay(it)`,
    ],
    work: [
      PYTHON,
      ..."-m celery --quiet -A tasks worker -c 2 -l error --without-mingle --without-gossip".split(
        " ",
      ),
    ],
  },
  BullMQ: {
    language: "ts",
    file: "worker.mjs",
    rest: `
import { appendFileSync } from "node:fs";

async function runExport(tenant) {
  const started = Date.now();
  await new Promise((resolve) => setTimeout(resolve, 100));
  appendFileSync("runs", [tenant, started, Date.now()].join(" ") + "\\n");
}
`,
    enqueue: [
      "node",
      "-e",
      `const queue = new (require("bullmq").Queue)("exports", { connection: { host: "127.0.0.1", port: 6379 } });
       queue.addBulk(${JSON.stringify(TENANTS)}.map((tenant) => ({ name: "export", data: { tenant } }))).then(() => queue.close());`,
    ],
    work: ["node", "worker.mjs"],
  },
};

for (const [name, queue] of Object.entries(QUEUES)) {
  test(`${name} keeps each tenant's limit, and a busy one delays no other`, async (t) => {
    const [cwd, redis] = [await project(t), await startRedis(t)];
    const onOurRedis = (text) =>
      text.replaceAll("6379", new URL(redis.url).port);
    const recipe = PAGE.split("```" + queue.language + "\n")[1].split("```")[0];
    writeFileSync(`${cwd}/${queue.file}`, onOurRedis(recipe + queue.rest));
    writeFileSync(`${cwd}/runs`, "");
    const enqueuing = start(t, queue.enqueue.map(onOurRedis), { cwd });
    assert.deepEqual(await once(enqueuing, "exit"), [0, null]);
    const workers = [1, 2].map(() => start(t, queue.work, { cwd }));

    const lines = () =>
      readFileSync(`${cwd}/runs`, "utf8").split("\n").slice(0, -1);
    await eventually(() => lines().length >= TENANTS.length, 90_000);
    for (const worker of workers) process.kill(-worker.pid, "SIGKILL");
    await Promise.all(workers.map((worker) => once(worker, "exit")));
    const runs = lines()
      .map((line) => line.split(" "))
      .map(([tenant, from, to]) => ({ tenant, from: +from, to: +to }))
      .sort((a, b) => a.from - b.from);
    const busy = runs.filter((run) => run.tenant === "busy");

    assert.deepEqual(runs.map((run) => run.tenant).sort(), TENANTS);
    for (const [nth, { from }] of busy.entries()) {
      assert.ok(
        busy.filter((run) => run.from <= from && from < run.to).length <= 2,
      );
      // A job notes its time a little after its check.
      assert.ok(nth < 5 || from - busy[nth - 5].from > 800);
    }
    // They were queued last.
    assert.ok(runs.findLastIndex((run) => run.tenant === "quiet") < 12);
  });
}
