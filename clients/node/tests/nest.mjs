import "reflect-metadata";
import { Controller, Get, Module } from "@nestjs/common";
import { APP_GUARD, NestFactory } from "@nestjs/core";
import { ThrottlerGuard, ThrottlerModule } from "@nestjs/throttler";

/** With no storage it has Nest's own. */
export async function startNest(throttler, storage) {
  class Items {
    list() {
      return "ok";
    }
  }
  Get("api/items")(
    Items.prototype,
    "list",
    Object.getOwnPropertyDescriptor(Items.prototype, "list"),
  );
  Controller()(Items);
  class App {}
  Module({
    imports: [ThrottlerModule.forRoot({ throttlers: [throttler], storage })],
    controllers: [Items],
    providers: [{ provide: APP_GUARD, useClass: ThrottlerGuard }],
  })(App);
  return (await NestFactory.create(App, { logger: false })).listen(
    0,
    "127.0.0.1",
  );
}
