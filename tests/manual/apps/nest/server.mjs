// Node has no decorators, so they are called as functions.

import "reflect-metadata";
import { Controller, Get, Module } from "@nestjs/common";
import { APP_GUARD, NestFactory } from "@nestjs/core";
import { ThrottlerGuard } from "@nestjs/throttler";
import { throttler } from "./limits.mjs";

class Hello {
  greet() {
    return "Hello";
  }
}
const greet = Object.getOwnPropertyDescriptor(Hello.prototype, "greet");
Get()(Hello.prototype, "greet", greet);
Controller()(Hello);

class App {}
Module({
  imports: [throttler],
  controllers: [Hello],
  providers: [{ provide: APP_GUARD, useClass: ThrottlerGuard }],
})(App);

const app = await NestFactory.create(App, { logger: false });
await app.listen(3000, "127.0.0.1");
