import express from "express";
import { limiter } from "./limits.mjs";

express()
  .get("/", limiter, (request, response) => response.send("Hello"))
  .listen(3000, "127.0.0.1");
