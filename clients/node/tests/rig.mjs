// Real programs on free loopback ports.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { Store } from "ratewell";

// An earlier run may have left a backlog for a Redis that had the same port.
const folder = mkdtempSync(join(tmpdir(), "ratewell-tests-"));
process.env.TMPDIR = folder;
process.on("exit", () => rmSync(folder, { recursive: true, force: true }));

// So that a busy machine does not turn an answer into a failure.
export const PATIENT = { timeoutMs: 30_000, onFailure: "throw" };
export const RULES = new URL("../../python/tests/rules.yaml", import.meta.url);

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

export async function eventually(holds, milliseconds = 20_000) {
  const deadline = Date.now() + milliseconds;
  while (!(await holds())) {
    assert.ok(Date.now() < deadline, `it never came true: ${holds}`);
    await sleep(20);
  }
}

export async function startRedis(t) {
  const port = await freePort();
  const process = spawn("redis-server", [
    "--port",
    port,
    "--bind",
    "127.0.0.1",
    "--save",
    "",
  ]);
  t.after(() => process.kill("SIGKILL"));
  let log = "";
  process.stdout.on("data", (text) => (log += text));
  await eventually(() => log.includes("Ready to accept"));
  return { url: `redis://127.0.0.1:${port}`, process };
}

export function testOnBothStores(name, body) {
  test(`${name}, in memory`, () => body(new Store(), "memory"));
  test(`${name}, on Redis`, async (t) => {
    const { url } = await startRedis(t);
    await body(new Store(url, PATIENT), url);
  });
}

/** What a program in `programs/` prints. It must end by itself, and cleanly. */
export async function runProgram(name, ...args) {
  const options = {
    cwd: new URL("programs", import.meta.url),
    timeout: 60_000,
  };
  const { stdout, stderr } = await promisify(execFile)(
    process.execPath,
    [name, ...args],
    options,
  );
  assert.equal(stderr, "");
  return stdout.trim();
}

export async function clientOf(t, starting) {
  const server = await starting;
  if (!server.listening) await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  return (path, headers) =>
    fetch(`http://127.0.0.1:${server.address().port}${path}`, { headers });
}

/**
 * The list fills with Ratewell's warnings until the test ends. It leaves out the
 * outages of earlier tests' stores.
 */
export function warningsDuring(t) {
  const messages = [];
  const note = ({ name, message }) =>
    name === "RatewellWarning" &&
    !message.includes("Redis at") &&
    messages.push(message);
  process.on("warning", note);
  t.after(() => process.off("warning", note));
  return messages;
}
