import { spawn } from "node:child_process";
import { resolve } from "node:path";

export { eventually, startRedis } from "../../clients/node/tests/rig.mjs";

export const PYTHON = resolve(".tools/python/bin/python");

/** A program that ends with the test, and its children too. */
export function start(t, [program, ...args], options = {}) {
  const child = spawn(program, args, {
    env: { ...process.env, PYTHONPATH: resolve("clients/python") },
    stdio: ["ignore", "ignore", "inherit"],
    detached: true,
    ...options,
  });
  t.after(() => {
    if (child.exitCode === null && child.signalCode === null)
      process.kill(-child.pid, "SIGKILL");
  });
  return child;
}
