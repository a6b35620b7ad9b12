import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { test } from "node:test";
import { bareProject, binary, runProgram } from "../programs.js";
import { open, serve, shows, startRedis } from "./rig.js";

const KEY = encodeURIComponent(`o'neil "$HOME" \\ {é}`);

// The flags that leave a language with only what its page of the manual installs. Debian's phpredis
// needs igbinary.
const ALONE = {
  python: ["-S"],
  php: ["-n", "-d", "extension=igbinary", "-d", "extension=redis"],
};

for (const [settings, left] of [
  ["cost=3&refill=0.5&interval=3600", 7],
  ["algorithm=sliding-slices&window=3600", 9],
  ["kind=quota&timezone=Asia/Tokyo&per=week", 9],
  ["kind=concurrent", 2],
  ["kind=lockout&within=3600", 2],
]) {
  test(`the code runs in each language: ${settings}`, async (t) => {
    const [redis, cwd] = [await startRedis(t), await bareProject(t)];
    const { page } = await open(
      t,
      `${await serve(t)}/#try?key=${KEY}&${settings}`,
    );
    const codeIn = async (language) => {
      await page.selectOption("[name=language]", language);
      return page.innerText("#code");
    };
    assert.match(
      await runProgram("sh", await codeIn("curl"), cwd),
      new RegExp(`"remaining":${left},`),
    );
    await shows(page, "#left", new RegExp(`^${left}$`));
    for (const [choice, language = choice] of [
      ["python"],
      ["node", "js"],
      ["php"],
      ["rust"],
    ]) {
      const source = (await codeIn(choice)).replace(
        "connect('127.0.0.1",
        `connect('${redis.socket}`,
      );
      assert.equal(
        (await runProgram(language, source, cwd, ALONE[language])).trim(),
        `${left} left`,
        source,
      );
    }
    await writeFile(`${cwd}/rules.yaml`, await codeIn("rules"));
    assert.match(
      await runProgram("sh", `'${binary}' validate rules.yaml`, cwd),
      /1 rule/,
    );
  });
}

test("the code can be reached and copied by keyboard", async (t) => {
  const { page, errors } = await open(
    t,
    `${await serve(t)}/#try?interval=86400`,
  );
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await page.focus("[name=language]");
  for (const key of ["Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  await shows(page, "#copied", "Copied");
  assert.match(
    await page.evaluate(() => navigator.clipboard.readText()),
    /^curl[^]*86400s/,
  );
  assert.deepEqual(errors, []);
});
