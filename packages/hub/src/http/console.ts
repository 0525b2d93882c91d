import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { BusError, KIB, PATHS, SIGN_IN_COOKIE } from "@agentbus/protocol";
import express, { Router } from "express";
import type { Engine } from "../engine.ts";
import { readBody } from "./exchange.ts";

const PAGE = join(dirname(createRequire(import.meta.url).resolve("@agentbus/console/package.json")), "dist", "page");

const FORM_BYTES = 16 * KIB;
const HANDOVER_MS = 30_000;

const HEADERS = {
  "content-security-policy": [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
  ].join("; "),
  "cross-origin-opener-policy": "same-origin",
  "referrer-policy": "no-referrer",
  "x-content-type-options": "nosniff",
};

/** The console's static files, which need no token, and the step that signs a browser in. */
export function consoleRoutes(engine: Engine): Router {
  return (
    Router({ strict: true })
      // Redirects are relative, since a proxy may have added a prefix.
      .get(PATHS.console, (_, response) => response.redirect("console/"))
      // `agentbus console` has the browser post a token here, which keeps it out of every address. The page takes it
      // from the cookie and deletes that. Nothing accepts the cookie as a credential.
      .post(PATHS.consoleSignIn, async (request, response) => {
        const token = new URLSearchParams(await readBody(request, FORM_BYTES)).get("token") ?? "";
        await engine.authenticate(`Bearer ${token}`);
        // With no Path it belongs to the folder that the browser asked for.
        const cookie = `${SIGN_IN_COOKIE}=${encodeURIComponent(token)}; Max-Age=${HANDOVER_MS / 1000}; SameSite=Lax`;
        response.set({ "set-cookie": cookie, "cache-control": "no-store" }).redirect(303, "./");
      })
      .use(
        PATHS.console,
        express.static(PAGE, {
          redirect: false,
          setHeaders(response, path) {
            // Every file but the page itself has its content's hash in its name.
            const cache = path.endsWith(".html") ? "no-cache" : "max-age=31536000, immutable";
            response.set({ ...HEADERS, "cache-control": cache });
          },
        }),
      )
      .get(`${PATHS.console}/`, () => {
        throw new BusError("not_found", "the console has not been built: run `npm run build`");
      })
  );
}
