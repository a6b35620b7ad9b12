// An operator's work in the console.

import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { createServer, request } from "node:http";
import { test } from "node:test";
import { folder } from "../programs.js";
import {
  fitsEveryScreen,
  open,
  serve,
  shows,
  startRedis,
  startServer,
} from "./rig.js";

const MARKUP = "<img src=x onerror=\"alert('x')\">";
const SECRET = "sk_live_0123456789abcdef";
const RULES = `rules:
  - {name: api, key: "header:x-api-key", limit: {rate: 10/d, algorithm: sliding-log}, plans: {pro: 50/d}}
  - {name: login, limit: {rate: 5/d, burst: 7}, on_store_failure: deny}
`;
const SCREENS = {
  desktop: { viewport: { width: 1200, height: 720 } },
  phone: {
    viewport: { width: 360, height: 740 },
    hasTouch: true,
    isMobile: true,
  },
};

async function rulesFile(t, rules = RULES) {
  const file = `${await folder(t)}/rules.yaml`;
  await writeFile(file, rules);
  return file;
}

async function post(url, route, body, times = 1) {
  const options = {
    method: "POST",
    headers: { Authorization: "Bearer admin" },
    body: JSON.stringify(body),
  };
  let answer;
  while (times--)
    answer = await (await fetch(`${url}/v1/${route}`, options)).json();
  return answer;
}

async function logIn(page, token) {
  await page.fill("[name=token]", token);
  await page.keyboard.press("Enter");
}

for (const [name, screen] of Object.entries(SCREENS)) {
  test(`on a ${name}: find a masked key in the fleet, and reset, block, raise and move it`, async (t) => {
    const flags = [
      "--rules",
      await rulesFile(t),
      "--store",
      (await startRedis(t)).url,
      "--store-timeout",
      "30s",
    ];
    const [url, other] = [await serve(t, ...flags), await serve(t, ...flags)];
    const check = (times) =>
      post(other, "check", { rule: "api", key: SECRET }, times);
    await check(12);
    await post(url, "check", { rule: "api", key: SECRET });
    const { page, errors } = await open(t, `${url}/#watch`, screen);
    const press = (selector) =>
      screen.hasTouch ? page.tap(selector) : page.click(selector);
    await shows(page, "#summary", /Health✓ UpServers2/);
    await shows(page, "article", /api.*Allowed10Denied3/);
    await page.getByRole("img", { name: "10 allowed, 3 denied" }).waitFor();
    await shows(page, "article", /login.*burst 7.*if the store fails: deny/);

    await press("article td code");
    await shows(page, "#found", /Denied by api. It can pass in 24 h.*10 of 10/);
    await press("#reset-key");
    await shows(page, "#outcome", "Its usage is reset");
    await press("#reset-key");
    await shows(page, "#outcome", "It had no usage");

    await page.fill("[name=note]", MARKUP);
    await press("#change button");
    await shows(page, "#found", /Blocked. It can pass in 1 h/);
    await shows(page, "#overrides li", MARKUP);
    while ((await check()).reason !== "blocked") await page.waitForTimeout(50);
    await press("#overrides >> text=Unblock");
    await shows(page, "#found", "✓ Allowed");

    await page.selectOption("[name=action]", "plan");
    await page.fill("[name=ttl]", "");
    await press("#change button");
    await shows(page, "#found", /plan pro.*of 50/);
    await page.selectOption("[name=action]", "limit");
    await page.fill("[name=limit]", "lots");
    await page.fill("[name=ttl]", "2d");
    await press("#change button");
    await shows(page, "#outcome .problem", "lots");
    assert.match(errors.pop(), /400/);
    await page.fill("[name=limit]", "500/d");
    await press("#change button");
    await shows(
      page,
      "#found",
      /of 500.*Limit 500\/d, ending in 2 d.*Plan pro, until it is removed/,
    );

    await page.reload();
    await shows(page, "#found", "of 500");
    assert.ok(!(await page.content()).includes("0123456789"));
    assert.equal(await page.locator("main img").count(), 0);
    await fitsEveryScreen(page, `watch-${name}`);
    assert.deepEqual(errors, []);
  });
}

test("a lifted quota shows its usage, and no made-up limit", async (t) => {
  const rules = "rules: [{name: api, match: none, limit: [2/d, 100/year]}]";
  const url = await serve(t, "--rules", await rulesFile(t, rules));
  const key = { rule: "api", key: "acme" };
  await post(url, "overrides", { ...key, limit: "unlimited/year" });
  await post(url, "check", key, 3);
  const { page, errors } = await open(t, `${url}/#watch`, SCREENS.desktop);
  await page.click("article td code");
  await shows(page, "#found", /2 of 2.*2, with no limit/);
  assert.deepEqual(errors, []);
});

test("a quota shows its overage and past windows, and takes credits", async (t) => {
  const anchor = new Date(Date.now() + 3000).toISOString();
  const limit = `{rate: 2/d, anchor: "${anchor}", overage: 1}`;
  const rules = `rules: [{name: api, match: none, limit: ${limit}}]`;
  const url = await serve(t, "--rules", await rulesFile(t, rules));
  await post(url, "check", { rule: "api", key: "acme" }, 4);
  const { page, errors } = await open(t, `${url}/#watch`, SCREENS.desktop);
  await page.click("article td code");
  await shows(page, "#found", /Past windows of api.* to .*3\s*1\s*0/s);
  await page.fill("#grant [name=amount]", "1500");
  await page.fill("#grant [name=order]", "order-1");
  for (const outcome of [/^Granted/, /granted before/]) {
    await page.click("#grant button");
    await shows(page, "#outcome", outcome);
    await shows(page, "#found", /credits left 1,500/);
  }
  assert.deepEqual(errors, []);
});

test("by keyboard alone, and with only what the token may do", async (t) => {
  const tokens = [
    "--token",
    "admin",
    "--read-token",
    "read",
    "--app-token",
    "app",
  ];
  const url = await serve(t, "--rules", await rulesFile(t), ...tokens);
  await post(url, "check", { rule: "login", key: MARKUP }, 9);
  const { page, errors } = await open(t, `${url}/#watch`);
  async function pressWithKeys(selector) {
    const isFocused = () =>
      page
        .locator(selector)
        .first()
        .evaluate((it) => it === document.activeElement);
    for (let tabs = 0; !(await isFocused()); tabs++) {
      assert.ok(tabs < 60, `Tab never reaches ${selector}`);
      await page.keyboard.press("Tab");
    }
    await page.keyboard.press("Enter");
  }
  await logIn(page, "wrong");
  await shows(page, "#problem", "token is wrong");
  await logIn(page, "app");
  await shows(page, "#notices", "needs the read role");
  await pressWithKeys("#log-out");
  await logIn(page, "admin");
  await pressWithKeys("article button");
  await shows(page, "#found code", MARKUP);
  await pressWithKeys("#change button");
  await shows(page, "#found", "Blocked");
  await shows(page, "#outcome", "until the process ends");

  await pressWithKeys("#log-out");
  await logIn(page, "read");
  await shows(page, "#summary", "Your roleread");
  await shows(page, "#overrides", "Blocked");
  await page
    .locator("button:visible", { hasText: /Unblock|Apply|Reset/ })
    .first()
    .waitFor({ state: "hidden" });
  await page.fill("#parts input", "acme ");
  await page.keyboard.press("Enter");
  await shows(page, "#found", /no usage.*a space at one end/);
  assert.deepEqual(
    errors.filter((error) => !/40[13]/.test(error)),
    [],
  );
});

test("selection and typing survive traffic and reloads, and a failed reload is told", async (t) => {
  const many = Array.from(
    { length: 250 },
    (_, nth) => `  - {name: r${nth}, match: {path: /${nth}}, limit: 1/d}\n`,
  );
  const file = await rulesFile(t, RULES + many.join(""));
  const url = await serve(t, "--rules", file);
  const deny = (key, times) =>
    post(url, "check", { rule: "r249", key, cost: 2 }, times);
  await deny("first", 2);
  await deny("second", 1);
  const { page, errors } = await open(t, `${url}/#watch`);
  await shows(page, "#rules", "30 of 252 rules");
  assert.ok((await page.locator("#lookup").boundingBox()).y < 720);
  await page.fill("#parts input", "half typed");
  await page.fill("[name=text]", "r249");
  await page.locator("code", { hasText: "second" }).selectText();
  await deny("second", 5);
  await shows(page, "article", /second6Openfirst2/);
  assert.equal(await page.evaluate(() => getSelection().toString()), "second");
  assert.equal(await page.locator("article").count(), 1);

  await writeFile(file, "rules: [{name: api, limt: 1/s}]");
  await shows(page, "#notices", /old rules stay.*limt/);
  await writeFile(file, RULES);
  await shows(page, "#rules", "No rule matches");
  assert.equal(await page.innerText("#notices"), "");
  assert.equal(await page.inputValue("#parts input"), "half typed");
  assert.deepEqual(errors, []);
});

test("Envoy's limits show with no rules file", async (t) => {
  const { page } = await open(
    t,
    `${await serve(t, "--envoy-config", "deploy/envoy/limits.yaml")}/#watch`,
  );
  await shows(page, "article", /envoy:.*From Envoy's config/);
});

async function proxyTo(t, url) {
  const proxy = createServer((incoming, outgoing) => {
    const { method, headers } = incoming;
    const upstream = request(
      url + incoming.url,
      { method, headers },
      (answer) => {
        answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers));
      },
    );
    incoming
      .pipe(upstream)
      .on(
        "error",
        () =>
          outgoing.headersSent ||
          outgoing.writeHead(502).end("<html>Bad Gateway"),
      );
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  t.after(() => proxy.close().closeAllConnections());
  return `http://127.0.0.1:${proxy.address().port}`;
}

test("nothing looks live through a frozen Redis, a hung server, a 502 and a stopped server", async (t) => {
  const redis = await startRedis(t);
  const server = await startServer(
    t,
    "--rules",
    await rulesFile(t),
    "--store",
    redis.url,
    "--store-timeout",
    "500ms",
  );
  const { page } = await open(t, `${await proxyTo(t, server.url)}/#watch`);
  const { page: direct } = await open(t, `${server.url}/#watch`);
  const isWell = () => shows(page, "#watch-view:not(.stale) #summary", "✓ Up");
  await isWell();

  redis.process.kill("SIGSTOP");
  await shows(page, "#summary", "✕ Down");
  await shows(page, "#notices", "this server's alone");
  await page.fill("#parts input", "acme");
  await page.keyboard.press("Enter");
  await shows(page, "#found", "is not known");
  await page.click("#change button");
  await shows(page, "#outcome .problem", "Redis");
  redis.process.kill("SIGCONT");
  await isWell();

  server.process.kill("SIGSTOP");
  await page.locator("#slow").waitFor();
  await shows(page, ".stale #notices", "is not live");
  server.process.kill("SIGCONT");
  await isWell();

  server.process.kill("SIGKILL");
  await shows(page, ".stale #notices", /answered 502.*is not live/);
  await shows(direct, ".stale #notices", "does not answer");
  for (const each of [page, direct]) await shows(each, "#summary", "? Unknown");
});
