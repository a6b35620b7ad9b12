// Runs the programs that the manual and the playground show, against the
// packages in this checkout.

import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import {
  appendFile,
  copyFile,
  mkdir,
  mkdtemp,
  readFile,
  rm,
  symlink,
  writeFile,
} from "node:fs/promises";
import { tmpdir } from "node:os";
import { resolve } from "node:path";
import { promisify } from "node:util";

export const binary = resolve(
  process.env.RATEWELL_BINARY ?? "target/debug/ratewell",
);

export async function folder(t) {
  const path = await mkdtemp(`${tmpdir()}/ratewell-`);
  t.after(() => rm(path, { recursive: true }));
  return path;
}

// A folder in which the Node and PHP packages are installed, and nothing else.
export async function bareProject(t) {
  const path = await folder(t);
  await mkdir(`${path}/node_modules`);
  await symlink(resolve("clients/node"), `${path}/node_modules/ratewell`);
  await mkdir(`${path}/vendor`);
  await writeFile(
    `${path}/vendor/autoload.php`,
    `<?php require '${resolve("clients/php/autoload.php")}';`,
  );
  return path;
}

// The same, with the other packages that the manual uses, and with the classes
// of the namespace App as Composer would find them.
export async function project(t) {
  const path = await bareProject(t);
  const packages = [
    "express",
    "express-rate-limit",
    "bullmq",
    "@nestjs",
    "reflect-metadata",
  ];
  for (const name of packages) {
    await symlink(
      resolve(`clients/node/node_modules/${name}`),
      `${path}/node_modules/${name}`,
    );
  }
  await appendFile(
    `${path}/vendor/autoload.php`,
    String.raw`
require_once 'GuzzleHttp/autoload.php';
require_once 'Symfony/Component/Yaml/autoload.php';
spl_autoload_register(function ($class) {
    $name = str_starts_with($class, 'App\\') ? strtr(substr($class, 4), '\\', '/') : 'none';
    array_map(fn ($file) => require $file, glob(__DIR__ . "/../{app,src}/$name.php", GLOB_BRACE));
});`,
  );
  return path;
}

export const environment = {
  ...process.env,
  PYTHONPATH: resolve("clients/python"),
  CARGO_TARGET_DIR: resolve(".tools/installs"),
  CARGO_PROFILE_DEV_DEBUG: "false",
  CARGO_INCREMENTAL: "0",
  no_proxy: "localhost,127.0.0.1",
};

const RUNNERS = {
  sh: ["main.sh", "bash"],
  python: ["main.py", resolve(".tools/python/bin/python")],
  js: ["main.mjs", "node"],
  php: ["main.php", "php"],
  rust: ["main.rs", "cargo", "run", "--quiet", "--"],
};

async function dependenciesInManual() {
  const [block] = /^\[dependencies\]\n[^`]*/m.exec(
    await readFile("docs/start/rust.md", "utf8"),
  );
  return block.replaceAll("/path/to/ratewell", resolve("."));
}

async function writeManifest(cwd, source) {
  // They share a target folder, so each has a name of its own.
  const name = `snippet-${createHash("sha256").update(source).digest("hex").slice(0, 12)}`;
  await copyFile("Cargo.lock", `${cwd}/Cargo.lock`);
  await writeFile(
    `${cwd}/Cargo.toml`,
    `package = { name = "${name}", edition = "2024" }
bin = [{ name = "${name}", path = "main.rs" }]
lints.rust.warnings = "deny"
${await dependenciesInManual()}`,
  );
}

// Gives what it printed. A program that fails is an error.
export async function runProgram(language, source, cwd, flags = []) {
  const [file, program, ...args] = RUNNERS[language];
  await writeFile(`${cwd}/${file}`, source);
  if (language === "rust") await writeManifest(cwd, source);
  const env = { ...environment, TMPDIR: cwd };
  return (
    await promisify(execFile)(program, [...flags, ...args, file], { cwd, env })
  ).stdout;
}
