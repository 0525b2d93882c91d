import { failureOf } from "@agentbus/core";
import { BusError, PATHS, quote } from "@agentbus/protocol";
import express, { type ErrorRequestHandler, type Express } from "express";
import type { Engine } from "../engine.ts";
import { cardRoute } from "../federation/agent-card.ts";
import { answerA2a } from "../gateways/a2a.ts";
import { answerEvents, followEvents } from "../gateways/events.ts";
import { openApiDocument } from "../openapi/document.ts";
import { metricsRoute } from "../operations/metrics-route.ts";
import { consoleRoutes } from "./console.ts";
import { sendReply } from "./exchange.ts";
import { answerMcp } from "./mcp.ts";
import { probes } from "./probes.ts";
import { answerRest } from "./rest.ts";

/** Every route but the stream. A route that needs a token calls `engine.authenticate`; a thrown `BusError` is its reply. */
export function createApp(engine: Engine, localUrl: () => string): Express {
  const app = express().disable("x-powered-by");
  let openApi: object | undefined;

  app.use(probes(engine, localUrl));
  app.use(cardRoute(engine));
  app.use(metricsRoute(engine));
  app.use(consoleRoutes(engine));
  app.get("/openapi.json", (_, response) => {
    openApi ??= openApiDocument();
    response.json(openApi);
  });
  app.post(PATHS.bus, (request, response) => answerRest(engine, request, response));
  app.all(PATHS.mcp, (request, response) => answerMcp(engine, request, response));
  app.post(PATHS.a2a, (request, response) => answerA2a(engine, request, response));
  app.post(PATHS.events, (request, response) => answerEvents(engine, request, response));
  app.get(PATHS.events, (request, response) => followEvents(engine, request, response));

  app.use(({ method, path }) => {
    throw new BusError(
      "not_found",
      `nothing answers ${method} ${quote(path)}: POST an action to ${PATHS.bus}, or see /openapi.json`,
    );
  });
  app.use(((error, _request, response, _next) => {
    sendReply(response, failureOf(error, engine.events));
  }) satisfies ErrorRequestHandler);
  return app;
}
