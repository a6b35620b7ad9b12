// A real server and a headless Chromium. SCREENSHOTS names a folder to save
// each view in.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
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
export async function open(t, url, screen) {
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
  await page.goto(url);
  return { page, errors };
}

export function shows(page, selector, hasText) {
  return page.locator(selector, { hasText }).first().waitFor();
}

export async function fitsEveryScreen(page, name) {
  const size = page.viewportSize();
  for (const [device, width, height] of [
    ["phone", 360, 640],
    ["desktop", 1200, 720],
  ]) {
    for (const colorScheme of ["dark", "light"]) {
      await page.setViewportSize({ width, height });
      await page.emulateMedia({ colorScheme });
      assert.ok(
        (await page.evaluate(() => document.documentElement.scrollWidth)) <=
          width,
        `${name} overflows a ${device}`,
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
      if (process.env.SCREENSHOTS)
        await page.screenshot({
          path: `${process.env.SCREENSHOTS}/${name}-${device}-${colorScheme}.png`,
          fullPage: true,
          animations: "disabled",
        });
    }
  }
  await page.setViewportSize(size);
}
