// The guide to logins, when a user clicks twice on their last attempt.

import assert from "node:assert/strict";
import { test } from "node:test";
import { project, runProgram } from "../programs.js";
import { save } from "./apps.js";
import { partsOf } from "./page.js";
import { Terminal } from "./terminal.js";

const [{ blocks }] = partsOf("docs/guides/login.md");
const sourceOf = (language) =>
  blocks.find((it) => it.language === language).text;

// Each replaces the check of a password with one in which the second click
// arrives, if the password is "twice".
const ENDINGS = {
  php: `
function passwordIsRight($userId, $password) {
    if ($password === 'twice') echo logIn($GLOBALS['client'], 'alice', 'right', '::1'), "\\n";
    return $password !== 'guess';
}
foreach (['guess', 'guess', 'twice', 'right'] as $password) echo logIn($client, 'alice', $password, '::1'), "\\n";`,
  python: `
def password_is_right(user_id, password):
    if password == "twice": print(log_in("alice", "right", "::1"))
    return password != "guess"
for password in ["guess", "guess", "twice", "right"]: print(log_in("alice", password, "::1"))`,
  js: `
async function passwordIsRight(userId, password) {
  if (password === "twice") console.log(await logIn("alice", "right", "::1"));
  return password !== "guess";
}
for (const password of ["guess", "guess", "twice", "right"]) console.log(await logIn("alice", password, "::1"));`,
};

for (const [language, ending] of Object.entries(ENDINGS)) {
  test(`a double click leaves no lock-out, in ${language}`, async (t) => {
    const terminal = await Terminal.open(t, await project(t));
    await save(terminal, "rules.yaml", sourceOf("yaml"));
    const source = sourceOf(language).replace(
      "function passwordIsRight",
      "function replaced",
    );
    const printed = await runProgram(
      language,
      terminal.withFreePorts(source + ending),
      terminal.cwd,
    );
    assert.deepEqual(printed.trim().split("\n").slice(-5), [
      "401",
      "401",
      "429 lockout",
      "200",
      "200",
    ]);
  });
}
