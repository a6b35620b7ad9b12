// Builds `dist`: the addon with cargo, and the JavaScript with tsc. With
// --addon FILE, that file is the addon.

import { execFileSync } from "node:child_process";
import { copyFileSync, rmSync } from "node:fs";
import { parseArgs } from "node:util";

const here = new URL(".", import.meta.url);

/** @type {(program: string, ...args: string[]) => string} */
function run(program, ...args) {
  return execFileSync(program, args, {
    cwd: here,
    encoding: "utf8",
    stdio: ["ignore", "pipe", "inherit"],
  });
}

/** @returns {string} the path of the library */
function buildAddon() {
  const command =
    "build --release --locked --package ratewell-node --message-format json-render-diagnostics";
  const lines = run("cargo", ...command.split(" ")).trim();
  const messages = lines.split("\n").map((line) => JSON.parse(line));
  return messages.find((message) => message.target?.name === "ratewell_node")
    .filenames[0];
}

const addon =
  parseArgs({ options: { addon: { type: "string" } } }).values.addon ??
  buildAddon();
rmSync(new URL("dist", here), { recursive: true, force: true });
// An install from a folder brings no devDependencies, so npm may have to fetch
// tsc.
run(
  "npm",
  "exec",
  "--yes",
  "--package",
  "typescript@5.9",
  "--",
  "tsc",
  "--project",
  "tsconfig.build.json",
);
copyFileSync(addon, new URL("dist/ratewell.node", here));
