// The Express application of the Python package's test_no_server.py.

import express from "express";
import { Store } from "ratewell";
import { rateLimit } from "ratewell/express";

const [url, rules, port] = process.argv.slice(2);
const store = new Store(url, { timeoutMs: 30000 });
express()
  .use(rateLimit({ rules, plan: (request) => request.query.plan, store }))
  .get("/rule/:name", (_, response) => response.end())
  .get("/stats", (_, response) => response.json(store.stats()))
  .get("/metrics", (_, response) =>
    response.type("application/openmetrics-text").send(store.metrics()),
  )
  .listen(Number(port), "127.0.0.1");
