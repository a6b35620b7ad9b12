import assert from "node:assert/strict";
import { test } from "node:test";
import {
  fitsEveryScreen,
  isInView,
  open,
  SCREENS,
  serve,
  shows,
  startRedis,
  startServer,
  testEachHand,
} from "./rig.js";

const MARKUP = "<img src=x onerror=\"alert('x')\">";

// A finger stays where it is, whatever the page does.
async function fingerOn(page, selector) {
  const { x, y, width } = await page.locator(selector).boundingBox();
  return () => page.touchscreen.tap(x + width / 2, y + 4);
}

function placesOfControls(page) {
  return page.$$eval("#try-view :is(button, input, select)", (all) =>
    all
      .filter((it) => it.offsetParent)
      .map((it) => [
        it.id || it.name,
        it.offsetLeft,
        it.offsetTop,
        it.offsetWidth,
      ]),
  );
}

function hasSent(page, count) {
  return page.waitForFunction((least) => {
    const [allowed, denied] = document
      .querySelector("#totals")
      .textContent.match(/\d+/g);
    return Number(allowed) + Number(denied) >= least;
  }, count);
}

for (const [device, screen] of Object.entries(SCREENS)) {
  test(`${device}: taps at one place reach a denial, and no control moves`, async (t) => {
    const { page, errors } = await open(
      t,
      `${await serve(t)}/#try?interval=3600`,
      screen,
    );
    await shows(page, ".figure", "10 of 10 left");
    const places = await placesOfControls(page);
    const [send, stream, reset] = await Promise.all(
      ["#send", "#stream", "#reset"].map((it) => fingerOn(page, it)),
    );
    for (let taps = 1; taps <= 13; taps++) {
      await send();
      await hasSent(page, taps);
      assert.deepEqual(await placesOfControls(page), places);
    }
    await shows(page, "#totals", "10 allowed, 3 denied");
    await shows(page, "#response", /429 Too Many Requests[^]*retry-after: \d+/);
    await stream();
    await hasSent(page, 15);
    assert.deepEqual(await placesOfControls(page), places);
    await stream();
    await shows(page, "#stream", "Stream 3 a second");
    await fitsEveryScreen(page, "try");
    await reset();
    await shows(page, ".figure", "10 of 10 left");
    assert.deepEqual(errors, []);
  });

  test(`${device}: a bad setting is told beside its field, and nothing is sent`, async (t) => {
    const { page, errors } = await open(
      t,
      `${await serve(t)}/#try?interval=3600`,
      screen,
    );
    await page.tap("#send");
    await shows(page, ".figure", "9 of 10 left");
    await page.tap("[name=capacity]");
    await page.fill("[name=capacity]", "0");
    await shows(page, "[name=capacity] + .mistake", "1");
    await shows(page, "#wait", "Correct “Capacity” first");
    assert.deepEqual(
      [await isInView(page, ".mistake"), await isInView(page, "#picture")],
      [true, true],
    );
    await page.tap("#reset");
    await shows(page, "#verdict", "Nothing was sent");
    await page.fill("[name=capacity]", "10");
    await shows(page, ".figure", "9 of 10 left");
    assert.equal(await page.locator(".mistake").count(), 0);
    assert.deepEqual(errors, []);
  });

  test(`${device}: one steady message while Redis is down, which goes when it is back`, async (t) => {
    const redis = await startRedis(t);
    const { page } = await open(
      t,
      await serve(t, "--store", redis.url, "--store-timeout", "10s"),
      screen,
    );
    await shows(page, ".figure", "10 of 10 left");
    const places = await placesOfControls(page);
    await page.tap("#stream");
    redis.process.kill("SIGKILL");
    await shows(page, "#verdict", "failure policy");
    await page.$eval("#problem", (banner) => {
      globalThis.seen = new Set([banner.innerText]);
      const note = () =>
        globalThis.seen.add(banner.hidden ? "nothing" : banner.innerText);
      new MutationObserver(note).observe(banner, {
        attributes: true,
        childList: true,
      });
    });
    await hasSent(page, (await page.locator("#history i").count()) + 4);
    assert.match(
      (await page.evaluate(() => [...globalThis.seen])).join("|"),
      /^The server's store does not[^|]*$/,
    );
    assert.deepEqual(await placesOfControls(page), places);
    await page.tap("#stream");
    await page.tap("#reset");
    await shows(page, "#verdict", "not confirmed");
    await startRedis(t, redis.socket);
    await page.locator("#problem").waitFor({ state: "hidden" });
  });

  test(`${device}: a quota, a concurrent limit and a lock-out`, async (t) => {
    const { page, errors } = await open(t, await serve(t), screen);
    await page.selectOption("[name=kind]", "quota");
    await page.selectOption("[name=timezone]", "Asia/Tokyo");
    await page.tap("#burst");
    await shows(page, "#totals", "10 allowed, 5 denied");
    await shows(page, "#wait", /^Renews in /);
    await fitsEveryScreen(page, "quota");

    await page.selectOption("[name=kind]", "concurrent");
    await page.fill("[name=job]", "50");
    await page.tap("#burst");
    await shows(page, "#totals", "3 allowed, 12 denied");
    await shows(page, "#verdict", "Every slot is taken");
    await page.fill("[name=slots]", "4");
    await page.tap("#send");
    await shows(page, "#wait", "4 in flight");

    await page.selectOption("[name=kind]", "lockout");
    await page.fill("[name=within]", "600");
    await page.fill("[name=first]", "7200");
    await page.tap("#burst");
    await shows(page, "#totals", "3 allowed, 12 denied");
    await shows(page, "#wait", "Locked out for 2 h");
    await fitsEveryScreen(page, "lockout");
    assert.deepEqual(errors, []);
  });
}

test("a window's default is below the stream's pace", async (t) => {
  const { page } = await open(t, await serve(t));
  await page.selectOption("[name=algorithm]", "sliding-log");
  await shows(page, "#code", '"rate":"10/10s"');
  await page.click("#stream");
  await shows(page, "#verdict", "Denied");
});

test("a change of settings clears the results, drops late ones, and explains usage that stays", async (t) => {
  const { page, errors } = await open(
    t,
    `${await serve(t)}/#try?algorithm=sliding-log&window=3600&cost=2`,
  );
  await page.fill("#settings [name=key]", MARKUP);
  await page.click("#burst");
  await shows(page, "#totals", "5 allowed, 10 denied");
  await shows(page, "#code", "<img src=x");
  assert.equal(await page.locator("main img").count(), 0);

  let held;
  const isHeld = new Promise((resolve) => (held = resolve));
  await page.route("**/try", (route) =>
    route.request().postData().includes("check")
      ? held(route)
      : route.continue(),
  );
  await page.click("#send");
  const late = await isHeld;
  await page.fill("[name=capacity]", "6");
  await shows(page, "#verdict", "Earlier requests still count");
  await late.continue();
  await (await late.request().response()).finished();
  await page.waitForResponse("**/try");
  assert.deepEqual(
    await page.locator("#totals, #history, #response").allTextContents(),
    ["", "0 allowed, 0 denied", "None yet."],
  );
  await page.click("#reset");
  await shows(page, "#verdict", "forgotten");
  await shows(page, ".figure", "6 of 6 left");
  assert.deepEqual(errors, []);
});

test("the address holds the settings, and one that is wrong is reported", async (t) => {
  const url = await serve(t);
  const { page, errors } = await open(t, url);
  await page.selectOption("[name=kind]", "quota");
  await page.fill("[name=quota]", "7");
  await page.fill("#settings [name=key]", "a&b=c#?é");
  await page.selectOption("[name=language]", "python");
  await page.click("nav >> text=Compare");
  await page.click("nav >> text=Try it");
  assert.equal(
    page.url(),
    `${url}/#try?kind=quota&quota=7&key=a%26b%3Dc%23%3F%C3%A9&language=python`,
  );

  const other = (await open(t, page.url())).page;
  await shows(other, ".figure", "7 of 7 left");
  await shows(other, "#code", 'store.check(limit, "a&b=c#?é", 1)');
  for (const [query, label] of [
    ["algorithm=best", "Algorithm"],
    ["capacity=ten", "Capacity"],
    ["kind=quota&timezone=Mars", "Time zone"],
    ["key=a%00b", "Key"],
  ]) {
    await page.goto(`${url}/#try?${query}`);
    await shows(page, "#wait", `Correct “${label}” first`);
  }
  await page.goto(`${url}/#try?language=cobol`);
  await shows(page, "#code", "Correct “This limit as code” first");
  assert.deepEqual(errors, []);
});

testEachHand(
  "a quota renews in its own zone and by the server's clock",
  async (t, visit) => {
    const url = await serve(t);
    const { page, errors, press } = await visit(
      `${url}/#try?kind=quota&key=${"k".repeat(80)}`,
      { timezoneId: "America/New_York" },
      (page) => page.clock.setSystemTime("2020-06-01"),
    );
    await press("#send");
    await shows(page, "#wait", /^Renews in .*00:00 UTC\)$/);
    assert.match(await page.innerText("#wait"), /\((15 \w+( \d{4})?, )?00:00/);
    await fitsEveryScreen(page, "quota-long-key");

    await page.goto(`${url}/#try?kind=quota&timezone=Asia/Kolkata&key=other`);
    await press("#send");
    await shows(page, "#wait", "00:00 Asia/Kolkata");
    assert.equal(await page.inputValue("[name=timezone]"), "Asia/Kolkata");
    await page.fill("[name=quota]", "0");
    assert.ok(await page.isDisabled("#copy"));
    assert.deepEqual(errors, []);
  },
);

testEachHand(
  "the reason for a refusal stays, and so does the lack of an answer",
  async (t, visit) => {
    const server = await startServer(
      t,
      "--token",
      "admin",
      "--read-token",
      "read",
      "--app-token",
      "app",
    );
    const { page, press } = await visit(server.url);
    for (const [token, button, reason] of [
      ["read", "#send", /Not sent.*app role/],
      ["app", "#reset", /not confirmed.*admin role/],
    ]) {
      await page.fill("[name=token]", token);
      await page.keyboard.press("Enter");
      await press(button);
      await shows(page, "#verdict", reason);
      for (let peeks = 0; peeks < 3; peeks++)
        await page.waitForResponse("**/try");
      assert.match(await page.innerText("#verdict"), reason);
      if (token === "read") await press("#log-out");
    }
    await press("#send");
    await shows(page, "#verdict", "✓ Allowed");
    server.process.kill("SIGKILL");
    await press("#send");
    await shows(page, "#verdict.bad", "No answer");
  },
);

testEachHand("jobs end on time after a reload", async (t, visit) => {
  const { page, press } = await visit(`${await serve(t)}/#try?kind=concurrent`);
  await press("#burst");
  await shows(page, "#totals", "3 allowed");
  await page.reload();
  await shows(page, "#wait", /^0 in flight/);
});

testEachHand(
  "each visitor has a key, and a lock-out's time is told apart from the window's",
  async (t, visit) => {
    const address = `${await serve(t)}/#try?kind=lockout&within=600&first=3`;
    const { page, press } = await visit(address);
    await press("#burst");
    await shows(
      page,
      "#verdict",
      /Locked out for [\d.]+ s. The window has room in 10 min/,
    );
    await shows(page, "#wait", /^Next request in 10 min/);
    await press("#send");
    await shows(
      page,
      "#wait",
      /Locked out for [56]\d s.*It had offended before/,
    );
    await shows((await visit(address)).page, ".figure", "3 of 3 left");
  },
);

testEachHand("a burst is sent together on a slow network", async (t, visit) => {
  const { page, press } = await visit(await serve(t));
  await page.route("**/try", (route) =>
    setTimeout(() => route.continue().catch(() => {}), 200),
  );
  await press("#burst");
  await shows(page, "#totals", "10 allowed, 5 denied");
});
