// Builds `dist`: the addon with cargo, and the JavaScript with tsc. With
// --addon FILE, that file is the addon, and --no-addon leaves it out.

import { execSync, spawnSync } from "node:child_process";
import { copyFileSync, rmSync } from "node:fs";
import { parseArgs } from "node:util";

const here = new URL(".", import.meta.url);

/**
 * It goes through a shell, since on Windows npm is a batch file.
 * @param {string} command
 */
function run(command) {
  return execSync(command, {
    cwd: here,
    encoding: "utf8",
    stdio: ["ignore", "pipe", "inherit"],
  });
}

/** @returns {string} the path of the library */
function buildAddon() {
  if (spawnSync("cargo", ["--version"]).error) {
    console.error(
      "To build Ratewell from source, install Rust (https://rustup.rs) and a C compiler.\n" +
        "The .tgz files of a release need neither.",
    );
    process.exit(1);
  }
  const lines = run(
    "cargo build --release --locked --package ratewell-node --message-format json-render-diagnostics",
  ).trim();
  const messages = lines.split("\n").map((line) => JSON.parse(line));
  return messages.find((message) => message.target?.name === "ratewell_node")
    .filenames[0];
}

const { values: options } = parseArgs({
  options: { addon: { type: "string" }, "no-addon": { type: "boolean" } },
});
const addon = options["no-addon"] ? null : (options.addon ?? buildAddon());

rmSync(new URL("dist", here), { recursive: true, force: true });
// An install from a folder brings no devDependencies, so npm may have to fetch
// tsc.
run(
  "npm exec --yes --package typescript@5.9 -- tsc --project tsconfig.build.json",
);
if (addon) {
  const name = `ratewell.${process.platform}-${process.arch}.node`;
  copyFileSync(addon, new URL(`dist/${name}`, here));
}
// npm does not pack a link to a file.
for (const licence of ["LICENSE-APACHE", "LICENSE-MIT"])
  copyFileSync(new URL(`../../${licence}`, here), new URL(licence, here));
