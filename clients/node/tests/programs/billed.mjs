// Charges a quota for the tokens that each request used, and ends by the signal
// that stops it, so that no exit hook runs.

import express from "express";
import { Store } from "ratewell";
import { rateLimit } from "ratewell/express";

const store = new Store(process.argv[2]);
const server = express()
  .use(rateLimit({ limit: "100000/month", key: () => "requests", store }))
  .get("/", async (request, response) => {
    const reservation = await store.reserve("10000000/month", "tokens", {
      cost: 4000,
    });
    await reservation.settle(Number(request.query.tokens));
    response.end();
  })
  .listen(0, "127.0.0.1", () => console.log(server.address().port));

process.once("SIGTERM", () =>
  server.close(() => process.kill(process.pid, "SIGTERM")),
);
