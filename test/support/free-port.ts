import { randomInt } from "node:crypto";
import { createServer } from "node:net";

// Below the range from which the kernel numbers outgoing connections, so that none of
// them takes the port while its server is starting or restarting.
const LOWEST_PORT = 10_000;
const HIGHEST_PORT = 32_767;

const handedOut = new Set<number>();

/** A loopback port that nothing listens on, and that this process has not been given before. */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = randomInt(LOWEST_PORT, HIGHEST_PORT + 1);
    if (handedOut.has(port)) continue;
    handedOut.add(port);
    if (await canListen(port)) return port;
  }
}

function canListen(port: number): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const server = createServer();
    server.once("error", (error: NodeJS.ErrnoException) =>
      error.code === "EADDRINUSE" ? resolve(false) : reject(error),
    );
    server.listen(port, "127.0.0.1", () => server.close(() => resolve(true)));
  });
}
