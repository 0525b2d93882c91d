import { createHmac } from "node:crypto";
import { BusError, type LocalProof, proofText } from "@agentbus/protocol";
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
    .get("/readyz", (_, response) => {
      const { storage, limits } = engine.context;
      // The backend's own words name its address, which is not for those without a token.
      if (storage.log.outage) throw new BusError("unavailable", `the ${storage.backend} log backend is unavailable`);
      if (storage.freeBytes() < limits.disk_reserve_bytes) throw new BusError("unavailable", "the disk is nearly full");
      sendReply(response, { ok: true });
    });
}
