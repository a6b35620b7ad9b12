// Follows each page from top to bottom, as a reader would.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { project, runProgram } from "../programs.js";
import { prepareApp, save } from "./apps.js";
import { blocksIn, isProgram, pagesIn, partsOf } from "./page.js";
import { eventually, Terminal } from "./terminal.js";

const FOLLOWED = [
  "README.md",
  "clients/python/README.md",
  "clients/node/README.md",
  "docs/concepts.md",
  ...pagesIn("docs/start"),
  ...pagesIn("docs/guides"),
];
const LOOKED_UP = [...pagesIn("docs/reference"), ...pagesIn("docs/operating")];

// What an `sh` block may hold, and what is typed here in its place. The last
// two are this very run, and what scripts/test-installs runs as it is written.
const SH_BLOCKS = [
  [/^cargo run --release -- serve\n$/, "ratewell serve &"],
  [/^scripts\/test\n$/, ":"],
  [/^(cargo install|pip install|npm install|composer config) /, ":"],
];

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

async function runAndCompare(terminal, { language, text }, later) {
  const source = terminal.withFreePorts(text);
  const shown = later.find((block) => block.language === "text");
  assertShown(
    await runProgram(language, source, terminal.cwd),
    shown.text,
    text,
  );
}

async function follow(terminal, page, blocks) {
  for (const [at, block] of blocks.entries()) {
    const { language, file, text } = block;
    const later = blocks.slice(at + 1);
    if (file) {
      assert.ok(
        later.some((it) => it.language === "console"),
        `nothing runs ${file}`,
      );
      await save(terminal, file, text);
    } else if (language === "yaml") {
      await save(terminal, "rules.yaml", text);
    } else if (language === "console") {
      await runCommands(terminal, text);
    } else if (language === "sh") {
      const known = SH_BLOCKS.find(([pattern]) => pattern.test(text));
      await terminal.type(known?.[1] ?? assert.fail(`nothing runs ${text}`));
    } else if (isProgram(block)) {
      await runAndCompare(terminal, block, later);
    } else if (language !== "text") {
      // tests/workers completes and runs the fragments of that page.
      assert.equal(page, "docs/guides/jobs.md", `nothing runs ${text}`);
    }
  }
}

for (const page of FOLLOWED) {
  for (const { app, blocks } of partsOf(page)) {
    // Each language's programs expect a Redis that no other has used.
    const languages = new Set(
      blocks.filter(isProgram).map((it) => it.language),
    );
    for (const language of languages.size > 0 ? languages : [undefined]) {
      test([page, app, language].filter(Boolean).join(", "), async (t) => {
        const terminal = await Terminal.open(t, await project(t));
        if (app) await prepareApp(t, terminal, app);
        await follow(
          terminal,
          page,
          blocks.filter((it) => !isProgram(it) || it.language === language),
        );
      });
    }
  }
}

// Their Rust blocks are documentation tests, and their other code is fragments.
for (const page of LOOKED_UP) {
  const blocks = blocksIn(readFileSync(page, "utf8"));
  for (const [at, { language, text }] of blocks.entries()) {
    if (language !== "console") continue;
    test(`${page}, block ${at + 1}`, async (t) => {
      const terminal = await Terminal.open(t, await project(t));
      const rules = blocks
        .slice(0, at)
        .findLast((it) => it.language === "yaml");
      await save(terminal, "rules.yaml", rules.text);
      await terminal.type(
        "ratewell serve --rules rules.yaml --store redis://127.0.0.1 &",
      );
      await runCommands(terminal, text);
    });
  }
}
