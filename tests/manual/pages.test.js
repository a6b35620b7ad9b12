// Follows each page from top to bottom, as a reader would. docs/contributing.md
// says what each kind of block means.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { cp, mkdir, readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { test } from "node:test";
import { project, runProgram } from "../programs.js";
import { eventually, Terminal } from "./terminal.js";

const pagesIn = (folder) =>
  readdirSync(folder).flatMap((name) =>
    name.endsWith(".md") ? [`${folder}/${name}`] : [],
  );
const GUIDES = ["README.md", "docs/tutorial.md", ...pagesIn("docs/recipes")];
const REFERENCE = [
  ...pagesIn("docs").filter((page) => !GUIDES.includes(page)),
  "clients/python/README.md",
  "clients/node/README.md",
];

// What a `sh` block may hold, and what stands in for it here.
// scripts/test-installs does the installing.
const STAND_INS = {
  "cargo run --release -- serve": "ratewell serve &",
  "scripts/test": ":",
  "cargo install --locked --path crates/ratewell-server": ":",
};

function blocksOf(page) {
  const found = readFileSync(page, "utf8").matchAll(/^```(\S*)\n(.*?)^```/gms);
  return [...found].map(([, language, text]) => ({ language, text }));
}

// `...` stands for any text, lines included.
function assertShown(printed, shown, source) {
  const pieces = shown.trim().split(/\n?\.\.\.\n?/);
  const pattern = pieces
    .map((piece) => piece.replace(/[^\w\s]/g, "\\$&").replace(/\n+/g, "\\n+"))
    .join("[^]*");
  assert.ok(
    new RegExp(`^${pattern}$`).test(printed.trim()),
    `${source}\nprinted\n${printed}\nand not\n${shown}`,
  );
}

async function runCommands(terminal, block) {
  for (const [, command, shown] of block.matchAll(
    /^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)/gm,
  )) {
    const run = async () =>
      assertShown(await terminal.type(command), shown, command);
    await (command.includes("# give it") ? eventually(run) : run());
  }
}

async function runAndCompare(blocks, at, cwd, withFreePorts) {
  const { language, text } = blocks[at];
  const shown = blocks.slice(at).find((block) => block.language === "text");
  assertShown(
    await runProgram(language, withFreePorts(text), cwd),
    shown.text,
    text,
  );
}

// The README's gateway runs the shipped files, in front of an application.
async function prepareGateway(t, terminal, cwd) {
  await cp("examples", `${cwd}/examples`, { recursive: true });
  await mkdir(`${cwd}/deploy`);
  const config = terminal.withFreePorts(
    await readFile("deploy/Caddyfile", "utf8"),
  );
  const onLoopback = config.replace(
    "servers {",
    "admin off\ndefault_bind 127.0.0.1\n$&",
  );
  // On a busy machine the shipped time-outs would let requests through.
  await writeFile(
    `${cwd}/deploy/Caddyfile`,
    onLoopback.replace(/timeout \d+ms/g, "timeout 30s"),
  );
  const application = createServer((_, response) => response.end()).listen(
    terminal.ports[3000],
    "127.0.0.1",
  );
  t.after(() => application.close().closeAllConnections());
}

for (const page of GUIDES) {
  test(`every snippet of ${page}`, async (t) => {
    const [blocks, cwd] = [blocksOf(page), await project(t)];
    const terminal = await Terminal.open(t, cwd);
    if (page === "README.md") await prepareGateway(t, terminal, cwd);
    for (const [at, { language, text }] of blocks.entries()) {
      if (language === "yaml") await writeFile(`${cwd}/rules.yaml`, text);
      else if (language === "console") await runCommands(terminal, text);
      else if (language === "sh")
        await terminal.type(
          STAND_INS[text.trim()] ?? assert.fail(`nothing runs ${text}`),
        );
      else if (!["text", "py", "ts"].includes(language))
        await runAndCompare(blocks, at, cwd, (source) =>
          terminal.withFreePorts(source),
        );
    }
  });
}

// Their Rust blocks are documentation tests, and their other blocks are
// fragments.
for (const page of REFERENCE) {
  const blocks = blocksOf(page);
  for (const [at, { language, text }] of blocks.entries()) {
    if (["python", "js"].includes(language)) {
      test(`block ${at + 1} of ${page}`, async (t) =>
        runAndCompare(blocks, at, await project(t), String));
    } else if (language === "console") {
      test(`block ${at + 1} of ${page}`, async (t) => {
        const cwd = await project(t);
        const rules = blocks
          .slice(0, at)
          .findLast((block) => block.language === "yaml");
        await writeFile(`${cwd}/rules.yaml`, rules.text);
        const terminal = await Terminal.open(t, cwd);
        await terminal.type(
          "ratewell serve --rules rules.yaml --store redis://127.0.0.1 &",
        );
        await runCommands(terminal, text);
      });
    }
  }
}
