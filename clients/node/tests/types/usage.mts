// The built declarations must fit the frameworks' own, with no cast.

import type { ThrottlerStorage } from "@nestjs/throttler";
import express from "express";
import { rateLimit } from "express-rate-limit";
import Fastify from "fastify";
import { Hono } from "hono";
import { Limit, Store } from "ratewell";
import { rateLimit as forExpress } from "ratewell/express";
import { RatewellStore } from "ratewell/express-rate-limit";
import { rateLimit as forFastify } from "ratewell/fastify";
import { pacedFetch } from "ratewell/fetch";
import { rateLimit as forHono } from "ratewell/hono";
import { RatewellStorage } from "ratewell/nestjs";

const store = new Store();
export const length: number = await store.reserve(
  "5/s",
  "acme",
  { cost: 4, ttlMs: 100 },
  async () => 7,
);
await store.checkAll([
  ["5/s", "alice"],
  [new Limit("9/month", { timezone: "UTC" }), 7, 250],
]);
await store
  .rules("rules.yaml")
  .wait("api", ["acme", 7], { plan: "pro", timeoutMs: 5 });
// @ts-expect-error A plan is for a rule.
await store.check("5/s", "alice", { plan: "pro" });

express()
  .use(
    forExpress({
      limit: "5/s",
      key: (request: express.Request) => request.get("x-user"),
    }),
  )
  .use(forExpress({ limit: "5/s" }))
  .get(
    "/",
    forExpress({ limit: "5/s" }),
    (request, response) => void response.json(request.ratewell?.remaining),
  );
Fastify()
  .addHook(
    "onRequest",
    forFastify({ limit: "5/s", key: (request) => request.ip }),
  )
  .get(
    "/",
    { onRequest: forFastify({ limit: "5/s" }) },
    async (request) => request.query,
  );
new Hono()
  .use(
    forHono({ limit: "5/s", key: (context) => context.req.header("x-user") }),
  )
  .get("/", (c) => c.text(""));
export const storage: ThrottlerStorage = new RatewellStorage(store);

rateLimit({ store: new RatewellStore(store, { prefix: "login" }) });
export const paced: typeof fetch = pacedFetch({ store, limit: "5/s" });
