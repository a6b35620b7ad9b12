// A real server and a headless Chromium. SCREENSHOTS names a folder to save
// each view in.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { test } from "node:test";
import { chromium } from "playwright-core";
import { binary, folder } from "../programs.js";

export const SCREENS = {
  phone: {
    viewport: { width: 360, height: 640 },
    hasTouch: true,
    isMobile: true,
  },
  desktop: { viewport: { width: 1200, height: 720 }, hasTouch: true },
};

export async function serve(t, ...flags) {
  return (await startServer(t, ...flags)).url;
}

export async function startRedis(t, socket) {
  socket ??= `${await folder(t)}/redis.sock`;
  const redis = spawn("redis-server", [
    "--port",
    "0",
    "--unixsocket",
    socket,
    "--save",
    "",
  ]);
  t.after(() => redis.kill("SIGKILL"));
  await new Promise((resolve, reject) => {
    redis
      .on("error", reject)
      .stdout.on("data", (data) => /ready to accept/i.test(data) && resolve());
  });
  return { url: `redis+unix://${socket}`, socket, process: redis };
}

export async function startServer(t, ...flags) {
  const server = spawn(binary, ["serve", "--listen", "127.0.0.1:0", ...flags], {
    env: {},
    stdio: ["ignore", "ignore", "pipe"],
  });
  t.after(() => server.kill("SIGKILL"));
  let output = "";
  return new Promise((resolve, reject) => {
    server.on("error", reject).on("exit", () => reject(new Error(output)));
    server.stderr.on("data", (data) => {
      output += data;
      const url = /listening on (\S+),/.exec(output);
      if (url) resolve({ url: url[1], process: server });
    });
  });
}

// `errors` collects console errors, and requests to anywhere but the page's own
// origin.
export async function open(t, url, screen, prepare) {
  const args = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--no-proxy-server",
  ];
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium",
    args,
  });
  t.after(() => browser.close());
  const [page, errors] = [await browser.newPage(screen), []];
  page.on(
    "console",
    (message) => message.type() === "error" && errors.push(message.text()),
  );
  page.on("pageerror", (error) => errors.push(error.message));
  page.on(
    "request",
    (request) =>
      new URL(request.url()).origin !== new URL(url).origin &&
      errors.push(request.url()),
  );
  await prepare?.(page);
  await page.goto(url);
  return { page, errors };
}

export function shows(page, selector, hasText) {
  return page.locator(selector, { hasText }).first().waitFor();
}

async function tabTo(page, selector) {
  const target = page.locator(selector).first();
  await target.waitFor();
  const isFocused = () =>
    target.evaluate((it) => it === document.activeElement);
  for (let tabs = 0; !(await isFocused()); tabs++) {
    assert.ok(tabs < 200, `Tab never reaches ${selector}`);
    await page.keyboard.press("Tab");
  }
}

async function middleOf(page, selector) {
  const target = page.locator(selector).first();
  await target.evaluate((it) => it.scrollIntoView({ block: "center" }));
  const { x, y, width, height } = await target.boundingBox();
  return [x + width / 2, y + height / 2];
}

// Each way to use the page. `aim` gives a press that stays where it was aimed, whatever the page
// does next.
const HANDS = {
  "with a mouse": {
    screen: { viewport: { width: 1280, height: 720 } },
    async aim(page, selector) {
      const place = await middleOf(page, selector);
      return () => page.mouse.click(...place);
    },
  },
  "on a phone": {
    screen: SCREENS.phone,
    async aim(page, selector) {
      const place = await middleOf(page, selector);
      return () => page.touchscreen.tap(...place);
    },
  },
  "by keyboard": {
    screen: { viewport: { width: 1280, height: 720 } },
    async aim(page, selector) {
      await tabTo(page, selector);
      return () => page.keyboard.press("Enter");
    },
  },
};

// Makes the test once for each hand. Its second argument opens a page.
export function testEachHand(name, run) {
  for (const [how, { screen, aim }] of Object.entries(HANDS)) {
    test(`${how}: ${name}`, (t) =>
      run(t, async (url, options, prepare) => {
        const { page, errors } = await open(
          t,
          url,
          { ...screen, ...options },
          prepare,
        );
        // A person needs longer than a double click to aim a second press.
        const aimAt = (selector) =>
          page.waitForTimeout(750).then(() => aim(page, selector));
        const press = async (selector) => (await aimAt(selector))();
        async function pressTwice(selector) {
          const once = await aimAt(selector);
          await once();
          await page.waitForTimeout(150);
          await once();
        }
        return { page, errors, press, pressTwice };
      }));
  }
}

export function isInView(page, selector) {
  return page.$eval(selector, (it) => {
    const { top, bottom } = it.getBoundingClientRect();
    return top >= 0 && bottom <= innerHeight;
  });
}

// The texts that stick out of the page, or out of the box that holds them.
function cutOffTexts() {
  const cut = [];
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let text; (text = texts.nextNode());) {
    const parent = text.parentElement;
    if (
      !text.data.trim() ||
      !parent.checkVisibility({ visibilityProperty: true })
    )
      continue;
    if (parent.closest("select, svg, #history")) continue;
    const range = document.createRange();
    range.selectNodeContents(text);
    const own = range.getBoundingClientRect();
    const holder = parent.closest(
      "button, .verdict, .problem, .card, form, body",
    );
    const box = holder.getBoundingClientRect();
    const isWithin =
      own.left >= box.left - 1 &&
      own.right <= Math.min(box.right, innerWidth) + 1 &&
      own.bottom <= box.bottom + 1;
    if (!isWithin) cut.push(text.data);
  }
  return cut;
}

// The window is made as tall as the page, since a screenshot of a whole page resets the font's size.
async function saveLightAndDark(page, name) {
  const size = page.viewportSize();
  if (!(await page.isVisible("dialog"))) {
    const height = await page.evaluate(
      () => document.documentElement.scrollHeight,
    );
    await page.setViewportSize({ ...size, height });
  }
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    const path = `${process.env.SCREENSHOTS}/${name}-${colorScheme}.png`;
    await page.screenshot({ path, animations: "disabled" });
  }
  await page.setViewportSize(size);
}

export async function fitsEveryScreen(page, name) {
  const [size, browser] = [
    page.viewportSize(),
    await page.context().newCDPSession(page),
  ];
  const setFontSize = (standard) =>
    browser.send("Page.setFontSizes", { fontSizes: { standard } });
  for (const [device, width, height, fontSize] of [
    ["small-phone", 320, 640, 16],
    ["phone", 360, 640, 16],
    ["phone-large-text", 360, 640, 24],
    ["desktop-large-text", 1280, 720, 24],
    ["desktop", 1280, 720, 16],
  ]) {
    await page.setViewportSize({ width, height });
    await setFontSize(fontSize);
    await page.waitForFunction(
      (size) =>
        getComputedStyle(document.documentElement).fontSize === `${size}px`,
      fontSize,
    );
    if (process.env.SCREENSHOTS)
      await saveLightAndDark(page, `${name}-${device}`);
    const pageWidth = await page.evaluate(
      () => document.documentElement.scrollWidth,
    );
    assert.ok(pageWidth <= width, `${name} overflows a ${device}`);
    assert.deepEqual(
      await page.evaluate(cutOffTexts),
      [],
      `${name} on a ${device}`,
    );
    const small = await page.$$eval("nav a, button, input, select", (all) =>
      all
        .filter(
          (it) =>
            it.offsetParent && Math.min(it.offsetWidth, it.offsetHeight) < 44,
        )
        .map((it) => it.id || it.textContent),
    );
    assert.deepEqual(small, [], "touch targets");
  }
  await page.setViewportSize(size);
}
