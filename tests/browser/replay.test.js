import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import test from "node:test";
import { binary, folder } from "../programs.js";
import { fitsEveryScreen, open, shows } from "./rig.js";

test("the replay report shows its times with no hover, and breaks no name on a narrow screen", async (t) => {
  const file = `${await folder(t)}/report.html`;
  const args = [
    "replay",
    "examples/access.log",
    "--rules",
    "examples/rules.yaml",
    "--compare",
    "--html",
    file,
  ];
  execFileSync(binary, args, { stdio: "pipe" });
  const html = await readFile(file);
  const server = createServer((_, response) => response.end(html)).listen(
    0,
    "127.0.0.1",
  );
  t.after(() => server.close());
  await once(server, "listening");
  const screen = { viewport: { width: 320, height: 640 }, hasTouch: true };
  const { page, errors } = await open(
    t,
    `http://127.0.0.1:${server.address().port}/`,
    screen,
  );

  await shows(page, ".hint", "Read as the common or combined format");
  await shows(page, "th", "First denial");
  assert.match(
    await page.locator(".axis").first().innerText(),
    /^(\d\d:\d\d:\d\d\s*){3}$/,
  );
  await page.locator("summary").first().tap();
  await shows(page, "details td", /\d\d:\d\d:\d\d/);

  const broken = await page.$$eval("td, h2", (all) =>
    all
      .filter((cell) => {
        const range = document.createRange();
        range.selectNodeContents(cell.firstChild);
        return range.getClientRects().length > 1;
      })
      .map((cell) => cell.textContent),
  );
  assert.deepEqual(broken, []);
  assert.ok(
    await page.evaluate(
      () => document.documentElement.scrollWidth <= innerWidth,
    ),
  );
  await page.locator("summary").first().tap();
  await fitsEveryScreen(page, "replay");
  assert.deepEqual(errors, []);
});
