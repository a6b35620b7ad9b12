// What the console shows. Its actions are in watch-actions.test.js.

import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { createServer, request } from "node:http";
import { test } from "node:test";
import { project, runProgram } from "../programs.js";
import {
  logIn,
  lookUp,
  MARKUP,
  post,
  RULES,
  rulesFile,
  SECRET,
} from "./operator.js";
import {
  fitsEveryScreen,
  isInView,
  open,
  serve,
  shows,
  startRedis,
  startServer,
  testEachHand,
} from "./rig.js";

async function fleetOfTwo(t) {
  const redis = await startRedis(t);
  const flags = [
    "--rules",
    await rulesFile(t),
    "--store",
    redis.url,
    "--store-timeout",
    "30s",
  ];
  return [await startServer(t, ...flags), await startServer(t, ...flags)];
}

testEachHand(
  "a denied key opens under the plan that denied it, on another server",
  async (t, visit) => {
    const [{ url }, other] = await fleetOfTwo(t);
    await post(
      other.url,
      "check",
      { rule: "api", key: SECRET, plan: "free" },
      7,
    );
    const { page, errors, press } = await visit(`${url}/#watch`);
    await shows(page, "#summary", /Store✓ UpServers2/);
    await shows(page, "#traffic", /Allowed5Denied2/);
    assert.ok(await isInView(page, "#traffic svg"));
    assert.equal(await page.title(), "Watch · Ratewell");
    assert.equal(
      await page.locator("article[data-id=address] .bad").count(),
      0,
    );

    await press("article button");
    await shows(
      page,
      "#standing",
      /Denied by 5\/d. It can pass in 24 h.*last denied under the plan free/,
    );
    await shows(page, "#bars", /5\/d5 of 5 used.*Renews in/);
    await page.reload();
    await shows(page, "#standing", "Denied");
    assert.ok(!(await page.content()).includes("0123456789"));

    await lookUp(page, "api", "someone else");
    await shows(
      page,
      "#standing",
      /Allowed.*assumes that its requests name none/,
    );
    await page.selectOption("#seen-as select", "pro");
    await shows(page, "#bars", "0 of 500 used");
    assert.deepEqual(errors, []);
  },
);

testEachHand(
  "a network, a masked key, a handle and an address for a missing key are found",
  async (t, visit) => {
    const url = await serve(t, "--rules", await rulesFile(t));
    await post(url, "overrides", {
      rule: "address",
      key: "203.0.113.0/24",
      blocked: true,
    });
    await post(url, "check", { rule: "api", key: SECRET }, 21);
    await post(url, "check", { rule: "api", key: { ip: "198.51.100.7" } }, 21);
    await post(url, "check", { rule: "api", key: "198.51.100.8" }, 3);
    const { key: masked, key_id: handle } = await post(url, "usage", {
      rule: "api",
      key: SECRET,
    });
    const { page, errors, press } = await visit(`${url}/#watch`);

    await lookUp(page, "address", "203.0.113.0/25");
    await shows(page, "#found", /0\/25.*✕ Blocked/s);
    await lookUp(page, "address", "203.0.113.9/24");
    await shows(page, "#found", /203.0.113.0\/24.*✕ Blocked/s);
    await press("#own-overrides >> text=Unblock");
    await shows(page, "#standing", "is not blocked");
    for (const typed of [masked, masked.slice(-7), handle]) {
      await lookUp(page, "api", typed);
      await shows(page, "#standing", "Denied by 20/d");
      assert.equal(await page.innerText("#identity"), masked);
    }
    await lookUp(page, "api", "198.51.100.7");
    await shows(
      page,
      "#standing",
      /Denied by 20\/d.*requests that have no key/,
    );
    await lookUp(page, "api", "198.51.100.8");
    await shows(page, "#bars", "3 of 20 used");
    assert.deepEqual(errors, []);

    await lookUp(page, "api", "***#000000");
    await shows(page, "#lookup-result", "Type the key itself");
  },
);

testEachHand(
  "the overrides can be searched, and showing more keeps the focus",
  async (t, visit) => {
    const url = await serve(t, "--rules", await rulesFile(t));
    const entry = (nth) => ({
      rule: "user",
      key: `u${nth}`,
      blocked: true,
      note: `Ticket ${nth}.`,
    });
    await post(url, "overrides", {
      overrides: Array.from({ length: 30 }, (_, nth) => entry(nth)),
    });
    const { page, errors, press } = await visit(`${url}/#watch`);
    await shows(page, "#overrides-summary", "newest 10 of 30");
    await press("#more-overrides");
    await page.locator("#overrides li").nth(29).waitFor();
    assert.equal(
      await page.locator("#overrides li:nth-child(10):focus").count(),
      1,
    );
    await page.fill("#override-search input", "ticket 27");
    await shows(page, "#overrides", /^u27[^]*27\.OpenUnblock$/);
    assert.deepEqual(errors, []);
  },
);

testEachHand(
  "the page says when a server has gone, and forgets a block that has ended",
  async (t, visit) => {
    const [{ url }, other] = await fleetOfTwo(t);
    await post(other.url, "check", { rule: "user", key: "carol" }, 3);
    const { page, press } = await visit(`${url}/#watch`);
    await shows(page, "article[data-id=user]", "Allowed3");
    other.process.kill("SIGKILL");

    await lookUp(page, "user", "carol");
    await press("#key-actions >> text=Block");
    await page.fill("dialog [name=ttl]", "3s");
    await press("#confirm");
    await shows(page, "#outcome:visible", "Blocked carol under user for 3 s");
    await page.locator("#outcome").waitFor({ state: "hidden" });
    await shows(page, "#standing", "✓ Allowed");
    await shows(
      page,
      "#departures",
      /stopped reporting .* ago. What it had counted has left the totals/,
    );

    await press("#key-actions >> text=Block");
    await press("#confirm");
    await shows(page, "#standing", "Blocked");
    await page.route("**/v1/overrides/*", (route) => route.abort());
    await page.route("**/v1/rules", (route) => route.abort());
    await press("#own-overrides >> text=Unblock");
    await shows(page, "#outcome:visible", "not confirmed");
    await page.unrouteAll();
    await page.locator("#outcome").waitFor({ state: "hidden" });
  },
);

test("a program that embeds the rules is in the fleet, and so is a backlog", async (t) => {
  const [redis, file, cwd] = [
    await startRedis(t),
    await rulesFile(t),
    await project(t),
  ];
  const url = await serve(t, "--rules", file, "--store", redis.url);
  const { page } = await open(t, `${url}/#watch`);
  const program = `import os, time, ratewell
rules = ratewell.Store("${redis.url}").rules("${file}")
rules.check("user", "carol")
while not os.path.exists("done"):
    time.sleep(0.05)`;
  const running = runProgram("python", program, cwd);
  await Promise.race([
    running,
    shows(page, "#servers li", /python.*program/),
  ]).finally(() => writeFile(`${cwd}/done`, ""));
  await shows(page, "#summary", /Servers1Programs1Backlog0/);
  await running;

  redis.process.kill("SIGKILL");
  await shows(page, "#summary", "✕ Down");
  await post(url, "check", { rule: "api", key: "acme" });
  await shows(page, "#servers", /\d entr.* to be written to Redis/);
  await shows(page, "#notices", "last read");
  assert.equal(await page.locator(".problem:visible").count(), 1);
  assert.doesNotMatch(await page.innerText("#notices"), /os error|: .*: /);
  await fitsEveryScreen(page, "watch-outage");
});

test("long keys, large text and limits with options are shown whole, and as words", async (t) => {
  const url = await serve(t, "--rules", await rulesFile(t));
  const long = "k".repeat(80);
  const limit = [
    { rate: "2/d", burst: 3, lockout: ["1h", "2h"] },
    "unlimited/month",
  ];
  await post(url, "overrides", {
    rule: "user",
    key: long,
    limit,
    note: MARKUP,
    ttl: "30d",
  });
  await post(url, "check", { rule: "user", key: long }, 5);
  await post(url, "check", { rule: "user", key: MARKUP, cost: 99 });
  const { page, errors } = await open(t, `${url}/#watch`);
  await page.click(`article >> text=${long}`);
  await shows(page, "#bars", /3 of 3 used.*3 used, with no limit/);
  await shows(
    page,
    "#overrides",
    "Limit 2/d (burst 3, lockout 1h then 2h) and unlimited/month",
  );
  assert.doesNotMatch(await page.innerText("#watch-view"), /[{}]|\["/);
  assert.equal(await page.locator("main img").count(), 0);
  await fitsEveryScreen(page, "watch");
  await page.click("#key-actions >> text=Change limits");
  await page.fill("dialog [name=limit]", "9/d");
  await shows(page, "#action-preview", "This replaces");
  await fitsEveryScreen(page, "watch-dialog");
  assert.deepEqual(errors, []);
});

test("the page offers only what the token may do", async (t) => {
  const tokens = [
    "--token",
    "admin",
    "--read-token",
    "read",
    "--app-token",
    "app",
  ];
  const url = await serve(t, "--rules", await rulesFile(t), ...tokens);
  await post(url, "overrides", { rule: "user", key: "carol", blocked: true });
  const { page, errors } = await open(t, `${url}/#watch`);
  await logIn(page, "wrong");
  await shows(page, "#problem", "token is wrong");
  await logIn(page, "app");
  await shows(page, "#notices", "needs the read role");
  await page.click("#log-out");
  await logIn(page, "read");
  await shows(page, "#store-name", "cannot change anything");
  await page.click("#overrides >> text=Open");
  await shows(page, "#standing", "Blocked");
  const buttons = await page
    .locator("#watch-view button:visible")
    .allInnerTexts();
  assert.deepEqual(buttons, ["Look up", "Open"]);
  await lookUp(page, "user", "acme ");
  await shows(page, "#standing", /a space at one end.*no usage/);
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
  await shows(page, "#rules", "30 of 253 rules");
  assert.ok((await page.locator("#lookup").boundingBox()).y < 720);
  await page.fill("#parts input", "half typed");
  await page.fill("#search input", "r249");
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

  await lookUp(page, "user", "acme");
  await page.click("#key-actions >> text=Block");
  redis.process.kill("SIGSTOP");
  await shows(page, "#summary", "✕ Down");
  await shows(page, "#notices", "this server's alone");
  await shows(page, "#standing", "is not known");
  await shows(page, "#action-preview", "Redis does not answer");
  redis.process.kill("SIGCONT");
  await shows(page, "#action-preview", "will be denied");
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
