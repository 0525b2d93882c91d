import { createHmac } from "node:crypto";
import { type LocalProof, proofText } from "@agentbus/protocol";
import { Router } from "express";
import type { Engine } from "../engine.ts";
import { sendReply } from "./exchange.ts";

/** `/healthz`: the process answers. `/readyz`: it can also take messages. Neither needs a token. */
export function probes(engine: Engine, localUrl: () => string): Router {
  function localProof(nonce: string): LocalProof {
    const text = proofText(nonce, localUrl(), process.pid);
    return { proof: createHmac("sha256", engine.owner.token).update(text).digest("hex"), pid: process.pid };
  }
  return Router()
    .get("/healthz", ({ query: { prove } }, response) => {
      sendReply(response, { ok: true, ...(typeof prove === "string" && localProof(prove)) });
    })
    .get("/readyz", async (_, response) => {
      await engine.checkReady();
      sendReply(response, { ok: true });
    });
}
