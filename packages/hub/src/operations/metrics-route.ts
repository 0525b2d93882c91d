import type { Output } from "@agentbus/protocol";
import { Router } from "express";
import { prometheusContentType } from "prom-client";
import type { Engine } from "../engine.ts";
import { sendReply } from "../http/exchange.ts";

/** `/metrics`: the `metrics` action, as Prometheus wants it. */
export function metricsRoute(engine: Engine): Router {
  return Router().get("/metrics", async ({ headers, query: { tenant } }, response) => {
    const caller = await engine.authenticate(headers.authorization);
    const reply = await engine.doors.call(caller, "metrics", { tenant });
    if (!reply.ok) return sendReply(response, reply);
    response
      .writeHead(200, { "content-type": prometheusContentType })
      .end((reply as typeof reply & Output<"metrics">).text);
  });
}
