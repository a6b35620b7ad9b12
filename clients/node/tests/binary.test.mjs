// Which addon the package loads, and what it says when it has none.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import {
  cpSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

const PACKAGE = fileURLToPath(new URL("..", import.meta.url));
const PLATFORM = `${process.platform}-${process.arch}`;
const ADDON = join(PACKAGE, "dist", `ratewell.${PLATFORM}.node`);

/** A `node_modules` that has the package as it is released, with no addon. */
function install(t) {
  const app = mkdtempSync(join(tmpdir(), "ratewell-"));
  t.after(() => rmSync(app, { recursive: true }));
  const modules = join(app, "node_modules");
  mkdirSync(modules);
  for (const name of ["dist", "package.json"])
    cpSync(join(PACKAGE, name), join(modules, "ratewell", name), {
      recursive: true,
      filter: (path) => path !== ADDON,
    });
  return modules;
}

function addBinary(modules, platform, file) {
  const folder = join(modules, `ratewell-${platform}`);
  const script = join(PACKAGE, "platform-package.mjs");
  spawnSync(process.execPath, [script, platform, file, folder]);
  return JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
}

function check(modules, before = "") {
  const program = `${before};
    new (require("ratewell").Store)().check("5/h", "k").then((it) => console.log(it.remaining))`;
  return spawnSync(process.execPath, ["-e", program], {
    cwd: join(modules, ".."),
    encoding: "utf8",
  });
}

test("the addon comes from the package of this platform", (t) => {
  const modules = install(t);
  const { os, cpu, libc } = addBinary(modules, `${PLATFORM}-gnu`, ADDON);
  assert.deepEqual([os, cpu, libc], [["linux"], [process.arch], ["glibc"]]);
  assert.equal(check(modules).stdout, "4\n");
});

test("an addon that does not load is passed over, or else named", (t) => {
  const modules = install(t);
  addBinary(modules, `${PLATFORM}-gnu`, join(PACKAGE, "README.md"));
  assert.match(check(modules).stderr, /-gnu did not load: .*ELF/);
  addBinary(modules, `${PLATFORM}-musl`, ADDON);
  assert.equal(check(modules).stdout, "4\n");
});

test("an addon of another version is refused", (t) => {
  const modules = install(t);
  const { version } = addBinary(modules, `${PLATFORM}-gnu`, ADDON);
  writeFileSync(
    join(modules, "ratewell/package.json"),
    '{"version": "9.0.0", "main": "dist"}',
  );
  assert.ok(check(modules).stderr.includes(`-gnu is version ${version}.`));
});

test("another platform is told at once how to build", (t) => {
  const modules = install(t);
  cpSync(join(PACKAGE, "dist"), join(modules, "ratewell/dist"), {
    recursive: true,
  });
  const { stderr } = check(
    modules,
    'Object.defineProperty(process, "platform", { value: "freebsd" })',
  );
  assert.match(
    stderr,
    /has no binary for freebsd-[^]*install Rust[^]*npm install/,
  );
});

test("a build from source with no Rust says what it needs", () => {
  const { status, stderr } = spawnSync(process.execPath, ["build.mjs"], {
    cwd: PACKAGE,
    env: { PATH: "/nowhere" },
    encoding: "utf8",
  });
  assert.equal(status, 1);
  assert.match(stderr, /^To build Ratewell from source, install Rust/);
});
