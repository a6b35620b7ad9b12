import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { test } from "node:test";
import { fitsEveryScreen, open, serve, shows } from "./rig.js";

const MARKUP = "<img src=x onerror=\"alert('x')\">";

test("try it: denial, refill, other settings, and a key that looks like markup", async (t) => {
  const { page, errors } = await open(t, await serve(t));
  await shows(page, ".figure", "10 of 10 left");
  for (let clicks = 1; !(await page.innerText("#verdict")).includes("Denied"); clicks++) {
    assert.ok(clicks < 200);
    await page.click("#send");
    await page.waitForFunction(
      (sent) =>
        document
          .querySelector("#totals")
          .textContent.match(/\d+/g)
          .reduce((a, b) => +a + +b) === sent,
      clicks,
    );
  }
  await shows(page, "#response", /429 Too Many Requests[^]*retry-after: 1/);
  await shows(page, "#left", /^[3-9]$|^10$/);
  await fitsEveryScreen(page, "try");

  await page.selectOption("[name=algorithm]", "sliding-log");
  await page.fill("[name=capacity]", "6");
  await page.fill("[name=interval]", "3600");
  await page.fill("[name=cost]", "2");
  await page.fill("[name=key]", MARKUP);
  await page.click("#reset");
  await shows(page, "#verdict", "forgotten");
  await shows(page, ".figure", "6 of 6 left");
  assert.match(
    execSync(await page.innerText("#curl"), { env: { PATH: process.env.PATH }, stdio: "pipe" }).toString(),
    /"remaining":4/,
  );
  await page.click("#burst");
  await shows(page, "#totals", "2 allowed, 13 denied");
  assert.equal(await page.innerText("#verdict code"), MARKUP);
  assert.equal(await page.locator("main img").count(), 0);

  await page.focus("#burst");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await shows(page, "#totals", /2 allowed, (1[6-9]|[2-9]\d) denied/);
  await page.fill("[name=capacity]", "0");
  await shows(page, "#problem", "Capacity");
  assert.deepEqual(errors, []);
});

test("compare: six lanes, each with its worst span", async (t) => {
  const { page, errors } = await open(t, await serve(t));
  await page.focus("nav a");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await page.locator("h1").click();
  await shows(page, ".lane", /Fixed window.*Worst span 39 \(19 over\)/);
  await shows(page, ".lane", /Sliding log.*Worst span 20$/);
  assert.equal(await page.locator(".chart").count(), 6);
  await fitsEveryScreen(page, "compare");
  for (const [scenario, story] of [
    ["steady", "evenly"],
    ["bursts", "five times"],
    ["retry-storm", "tries again"],
  ]) {
    await page.selectOption("[name=scenario]", scenario);
    await shows(page, "#story", story);
    await shows(page, ".lane", /Sliding log60 admitted.*Worst span 20$/);
  }
  assert.deepEqual(errors, []);
});

test("watch: asks for the token, counts live, masks secrets, and resets a key", async (t) => {
  const url = await serve(t, "--rules", "examples/rules.yaml", "--token", "sesame");
  const check = (body) =>
    fetch(`${url}/v1/check`, {
      method: "POST",
      headers: { Authorization: "Bearer sesame" },
      body: JSON.stringify(body),
    });
  const { page, errors } = await open(t, `${url}/#watch`);
  await page.fill("[name=token]", "wrong");
  await page.keyboard.press("Enter");
  await shows(page, "#problem", "token is wrong");
  assert.match(errors.pop(), /401/);
  await page.fill("[name=token]", "sesame");
  await page.keyboard.press("Enter");
  await shows(page, "#summary", "Up");

  for (let sent = 0; sent < 8; sent++) await check({ rule: "login", key: MARKUP });
  await check({ rule: "api", key: "sk_live_0123456789abcdef", cost: 50 });
  await check({ rule: "export", key: ["203.0.113.7", 42], cost: 500 });
  await shows(page, "article", /login.*Allowed5Denied3/);
  await shows(page, "article", /export.*Would be denied1.*203.0.113.7 \| 42/);
  await shows(page, "article code", MARKUP);
  await shows(page, "article code", "sk_l***");
  assert.ok(!(await page.content()).includes("0123456789"));

  await page.fill("#parts input", MARKUP);
  await page.keyboard.press("Enter");
  await shows(page, "#found", "0 of 5");
  await fitsEveryScreen(page, "watch");
  await page.click("text=Reset key");
  await shows(page, "#found", "5 of 5");
  assert.equal(await page.locator("main img").count(), 0);
  assert.deepEqual(errors, []);
});
