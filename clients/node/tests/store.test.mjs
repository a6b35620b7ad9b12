import assert from "node:assert/strict";
import { once } from "node:events";
import {
  mkdtempSync,
  readFileSync,
  rmSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { IncomingMessage, ServerResponse } from "node:http";
import { createRequire } from "node:module";
import { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import {
  DeniedError,
  Limit,
  ManualClock,
  Store,
  UnavailableError,
} from "ratewell";
import { rateLimit } from "ratewell/express";
import {
  eventually,
  freePort,
  RULES,
  startRedis,
  testOnBothStores,
} from "./rig.mjs";

test("import and require give one class", () => {
  assert.equal(createRequire(import.meta.url)("ratewell").Store, Store);
});

test("a git URL offers the same package", () => {
  const [own, root] = ["../package.json", "../../../package.json"].map((path) =>
    JSON.parse(
      readFileSync(new URL(path, import.meta.url), "utf8").replaceAll(
        "clients/node/",
        "",
      ),
    ),
  );
  for (const field of [
    "name",
    "version",
    "engines",
    "main",
    "exports",
    "typesVersions",
    "peerDependencies",
  ]) {
    assert.deepEqual(root[field], own[field]);
  }
});

test("a denial has its figures and headers", async () => {
  const store = new Store({ clock: new ManualClock(1000) });
  await store.check("2/min", "alice", { cost: 2 });
  const denial = await store.check("2/min", "alice");
  const figures = {
    allowed: false,
    reason: "limit",
    limit: 2,
    used: 2,
    remaining: 0,
    at: 1000,
    degraded: false,
    overage: null,
    credits: null,
  };
  assert.deepEqual(
    { ...denial },
    { ...figures, retryAfterMs: 60_000, resetAfterMs: 60_000 },
  );
  assert.equal(denial.headers()["Retry-After"], "60");
  assert.deepEqual(
    denial.headers(),
    (await store.checkAll([["2/min", "alice"]])).headers(),
  );
  assert.equal(
    (await store.check("2/min", "bob", { cost: 3 })).retryAfterMs,
    null,
  );
});

testOnBothStores("several checks are all or none", async (store) => {
  const quota = new Limit("300/month", {
    timezone: "Asia/Tokyo",
    anchor: new Date(0),
    name: "quota",
  });
  const checks = [
    ["20/d", "alice"],
    [quota, "acme", 250],
    ["0/d", "alice", { mode: "shadow" }],
  ];
  assert.ok((await store.checkAll(checks)).allowed);
  const [own, shared] = (await store.checkAll(checks)).results;
  assert.deepEqual(
    [own.used, shared.name, shared.allowed],
    [1, "quota", false],
  );
});

testOnBothStores("text, bytes and numbers are one key", async (store) => {
  for (const key of ["7", Buffer.from("7"), 7, 7n])
    await store.check("9/d", key);
  assert.equal((await store.peek("9/d", "7")).used, 4);
});

testOnBothStores("racing callers get exactly the limit", async (store) => {
  const decisions = await Promise.all(
    Array.from({ length: 2000 }, () => store.check("500/366d", "shared")),
  );
  assert.equal(
    new Set(decisions.filter((it) => it.allowed).map((it) => it.remaining))
      .size,
    500,
  );
  assert.equal(decisions.filter((it) => it.allowed).length, 500);
});

testOnBothStores(
  "a reservation settles after its work, even if that throws",
  async (store) => {
    const checks = [
      ["40000/month", "acme", 4000],
      ["1 concurrent", "acme"],
    ];
    const work = async (reservation) => {
      await assert.rejects(
        store.reserveAll(checks),
        (it) =>
          it instanceof DeniedError && it.decision.reason === "concurrent",
      );
      reservation.cost = [700, null];
      throw new SyntaxError();
    };
    await assert.rejects(store.reserveAll(checks, work), SyntaxError);
    assert.equal(
      await store.reserve(
        "40000/month",
        "acme",
        { cost: 4000 },
        (it) => (it.cost = 5),
      ),
      5,
    );
    assert.deepEqual(
      (await store.apply("peek", checks)).results.map((it) => it.used),
      [705, 0],
    );
  },
);

testOnBothStores(
  "an undefined cost is an error, and leaves the cost that was set",
  async (store) => {
    await store.reserve("100/month", "acme", { cost: 50 }, (reservation) => {
      reservation.cost = 7;
      for (const cost of [undefined, [undefined]]) {
        assert.throws(() => (reservation.cost = cost), {
          name: "TypeError",
          message: /not undefined/,
        });
      }
    });
    assert.equal((await store.peek("100/month", "acme")).used, 7);
  },
);

testOnBothStores("a token settles once", async (store) => {
  const reservation = await store.reserve("100/month", "acme", { cost: 50 });
  assert.equal(await reservation.renew(30_000), true);
  assert.throws(() => (reservation.costs = 1), TypeError);
  const token = reservation.intoToken();
  assert.equal(await store.reservation(token).settle(1), true);
  assert.equal(await store.reservation(token).settle(9), false);
  assert.equal((await store.peek("100/month", "acme")).used, 1);
});

test("a waiter moves a manual clock, and obeys a pause", async () => {
  const clock = new ManualClock();
  const store = new Store({ clock });
  for (let nth = 0; nth < 3; nth++) await store.wait("1/10s", "vendor");
  assert.equal(clock.now, 20_000);
  await store.pause("1/10s", "vendor", 45_000);
  assert.equal(
    (await store.wait("1/10s", "vendor", { timeoutMs: 30_000 })).allowed,
    false,
  );
  assert.equal((await store.wait("1/10s", "vendor")).at, 65_000);
});

testOnBothStores("an aborted waiter leaves the line", async (store) => {
  const held = await store.reserve("1 concurrent", "jobs");
  const controller = new AbortController();
  const waiter = store.reserve("1 concurrent", "jobs", {
    waitMs: 60_000,
    signal: controller.signal,
  });
  await eventually(() => store.stats().waiters === 1);
  controller.abort();
  await assert.rejects(waiter, { name: "AbortError" });
  assert.equal(store.stats().waiters, 0);
  await assert.rejects(store.wait("5/d", "k", { signal: controller.signal }), {
    name: "AbortError",
  });
  assert.equal((await store.peek("5/d", "k")).used, 0);
  await held.settle();
});

testOnBothStores("rules by name", async (store) => {
  const rules = store.rules(RULES);
  assert.equal((await rules.check("api", "acme")).remaining, 19);
  assert.equal(
    (await rules.check("api", "acme", { plan: "pro" })).remaining,
    98,
  );
  assert.equal((await rules.wait("pair", ["192.0.2.1", 7])).used, 5);
  assert.equal(
    await rules.reserve(
      "stream",
      "::1",
      async () => (await rules.peek("stream", "::1")).reason,
    ),
    "concurrent",
  );
  await assert.rejects(rules.check("api", "acme", { plan: "gold" }), {
    name: "RangeError",
    message: /gold/,
  });
});

testOnBothStores(
  "a renewal in flight does not stop a settlement",
  async (store) => {
    const reservation = await store.reserve("9000/month", "acme", {
      cost: 4000,
    });
    const renewal = reservation.renew();
    assert.equal(await reservation.settle(700), true);
    await renewal;
    assert.equal((await store.peek("9000/month", "acme")).used, 700);
  },
);

testOnBothStores(
  "settling at undefined is an error, and settles nothing",
  async (store) => {
    const reservation = await store.reserve("9000/month", "acme", {
      cost: 4000,
    });
    await assert.rejects(reservation.settle({ total: 700 }.totl), {
      name: "TypeError",
      message: /not undefined/,
    });
    assert.equal(await reservation.settle(700), true);
    assert.equal((await store.peek("9000/month", "acme")).used, 700);
  },
);

testOnBothStores("middleware gives the result of each limit", async (store) => {
  const middleware = rateLimit({
    store,
    limit: ["5/min", new Limit("9/d", { name: "daily" })],
  });
  const request = new IncomingMessage(new Socket());
  Object.assign(request, { method: "GET", url: "/" });
  const response = new ServerResponse(request);
  await new Promise((resolve, reject) =>
    middleware(request, response, (error) =>
      error ? reject(error) : resolve(),
    ),
  );
  const results = request.ratewell.results.map(
    ({ name, remaining }) => `${name} ${remaining}`,
  );
  assert.deepEqual(results, ["5/min 4", "daily 8"]);
});

test("rules reload when an edit keeps the length and the time", async (t) => {
  const folder = mkdtempSync(join(tmpdir(), "ratewell-"));
  t.after(() => rmSync(folder, { recursive: true }));
  const file = join(folder, "rules.yaml");
  const write = (limit) => {
    writeFileSync(file, `rules: [{name: api, limit: ${limit}}]`);
    utimesSync(file, 1_700_000_000, 1_700_000_000);
  };
  write("100/min");
  const rules = new Store().rules(file);
  write("200/min");
  await eventually(
    async () => (await rules.peek("api", "192.0.2.1")).limit === 200,
  );
});

test("the policy answers for a dead Redis", async () => {
  const url = `redis://:hunter2@127.0.0.1:${await freePort()}`;
  const warned = once(process, "warning");
  for (const [onFailure, answers] of Object.entries({
    local: [true, false],
    allow: [true, true],
    deny: [false],
  })) {
    const store = new Store(url, { onFailure });
    for (const answer of answers) {
      const { allowed, degraded } = await store.check("1/d", "alice");
      assert.deepEqual([allowed, degraded], [answer, true]);
    }
    assert.match(await store.failure(), /refused/);
    assert.doesNotMatch(
      `${store} ${await store.failure()} ${await warned}`,
      /hunter2/,
    );
  }
  await assert.rejects(
    new Store(url, { onFailure: "throw" }).check("1/d", "alice"),
    UnavailableError,
  );
});

test("a frozen Redis costs a deadline, and is used again", async (t) => {
  const redis = await startRedis(t);
  const store = new Store(redis.url);
  const isWell = async () => !(await store.peek("9/d", "alice")).degraded;
  await eventually(isWell);
  redis.process.kill("SIGSTOP");
  assert.ok((await store.check("9/d", "alice")).degraded);
  redis.process.kill("SIGCONT");
  await eventually(isWell);
});

testOnBothStores(
  "bad input names its cause, and changes nothing",
  async (store) => {
    const misuses = [
      [() => store.check("many", "k"), RangeError, /many/],
      [() => store.check(5, "k"), TypeError, /a limit must be/],
      [() => store.check("5/d", undefined), TypeError, /a key must be/],
      [() => store.check("5/d", ""), RangeError, /key/],
      [() => store.check("5/d", "k".repeat(5000)), RangeError, /key/],
      [
        () => store.check("5/d", "k", 2),
        TypeError,
        /options must be an object/,
      ],
      [() => store.check("5/d", "k", { cots: 2 }), TypeError, /cots/],
      ...[-1, 1.5, NaN, Infinity, 1e13].map((cost) => [
        () => store.check("5/d", "k", { cost }),
        RangeError,
        /cost/,
      ]),
      [() => store.check("5/d", "k", { cost: {} }), TypeError, /cost/],
      [() => store.check("1 concurrent", "k"), RangeError, /reserve/],
      [
        () => store.checkAll([["5/d", "k"]], { cost: 2 }),
        TypeError,
        /inside each check/,
      ],
      [() => store.check("5/d", "k", { at: 1 }), TypeError, /"at"/],
      [() => store.checkAll(["5/d", "k"]), TypeError, /checks must be/],
      [
        () => store.wait("5/d", "k", { timeoutMs: -1 }),
        RangeError,
        /timeoutMs/,
      ],
      [() => store.wait("5/d", "k", { signal: 1 }), TypeError, /signal/],
      [() => store.reserve("5/d", "k", {}, "work"), TypeError, /function/],
      [() => store.reservation("made up"), RangeError, /reservation/],
      [() => store.rules("/no/such.yaml"), RangeError, /such.yaml/],
      [() => new Limit("5/d", { algorithm: "lucky" }), RangeError, /lucky/],
      [() => new Store("http://127.0.0.1"), RangeError, /redis/],
      [() => new Store(new URL("redis://127.0.0.1")), TypeError, /URL/],
      [() => new Store({ url: "redis://127.0.0.1" }), TypeError, /url/],
    ];
    for (const [misuse, { name }, message] of misuses) {
      await assert.rejects(
        async () => misuse(),
        { name, message },
        String(misuse),
      );
    }
    assert.equal((await store.peek("5/d", "k")).used, 0);
  },
);
