import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { BusError, KIB, PATHS } from "@agentbus/protocol";
import express, { Router } from "express";
import type { Engine } from "../engine.ts";
import { readBody } from "./exchange.ts";

const PAGE = join(dirname(createRequire(import.meta.url).resolve("@agentbus/console/package.json")), "dist", "page");

const FORM_BYTES = 16 * KIB;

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

function notBuilt(): never {
  throw new BusError("not_found", "the console has not been built: run `npm run build`");
}

/** The console's static files, which need no token, and the step that signs a browser in. */
export function consoleRoutes(engine: Engine): Router {
  return (
    Router({ strict: true })
      // Redirects are relative, since a proxy may have added a prefix.
      .get(PATHS.console, (_, response) => response.redirect("console/"))
      // `agentbus console` has the browser post a token here, which keeps it out of every address. It goes back inside
      // the page, since a cookie would also reach the servers on this host's other ports.
      .post(PATHS.consoleSignIn, async (request, response) => {
        const token = new URLSearchParams(await readBody(request, FORM_BYTES)).get("token") ?? "";
        await engine.authenticate(`Bearer ${token}`);
        const page = await readFile(join(PAGE, "index.html"), "utf8").catch(notBuilt);
        response
          .set({ ...HEADERS, "cache-control": "no-store" })
          .send(page.replace("</head>", `<meta name="token" content="${encodeURIComponent(token)}"></head>`));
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
      .get(`${PATHS.console}/`, notBuilt)
  );
}
