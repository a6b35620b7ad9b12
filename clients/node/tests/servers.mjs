import fastifyWebsocket from "@fastify/websocket";
import { serve, upgradeWebSocket } from "@hono/node-server";
import express from "express";
import expressWs from "express-ws";
import Fastify from "fastify";
import { Hono } from "hono";
import { rateLimit as forExpress } from "ratewell/express";
import { rateLimit as forFastify } from "ratewell/fastify";
import { rateLimit as forHono } from "ratewell/hono";
import { WebSocketServer } from "ws";

export const HERE = { port: 0, host: "127.0.0.1", hostname: "127.0.0.1" };

// Each answers with what `work` gives, and greets a WebSocket at /socket.
export const FRAMEWORKS = {
  express(options, { work = () => "ok", trustProxy = false } = {}) {
    const { app } = expressWs(express().set("trust proxy", trustProxy));
    app.use(forExpress(options));
    app.ws("/socket", (socket) => socket.send("hello"));
    return app
      .get("/", async (_, response) => response.send(await work()))
      .listen(HERE);
  },
  async fastify(options, { work = () => "ok", trustProxy = false } = {}) {
    const app = Fastify({ trustProxy });
    await app.register(fastifyWebsocket);
    app.addHook("onRequest", forFastify(options));
    app.get("/socket", { websocket: true }, (socket) => socket.send("hello"));
    await app.get("/", async () => work()).listen(HERE);
    return app.server;
  },
  hono(options, { work = () => "ok" } = {}) {
    const greet = () => ({ onOpen: (_, socket) => socket.send("hello") });
    const { fetch } = new Hono()
      .use(forHono(options))
      .get("/socket", upgradeWebSocket(greet))
      .get("/", async (context) => context.text(await work()));
    return serve({
      ...HERE,
      fetch,
      websocket: { server: new WebSocketServer({ noServer: true }) },
    });
  },
};
