import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { connect } from "node:net";
import { Redis } from "ioredis";
import { expect, onTestFinished, test, vi } from "vitest";
import { describeWith } from "./describe-with.ts";
import { makeCertificates, startRedis } from "./index.ts";

describeWith("redis", "a launched broker", () => {
  test("keeps its address, credentials and data through a kill, and leaves nothing when stopped", async () => {
    const tls = await makeCertificates();
    const broker = await startRedis({ tls, credentials: { user: "bus", password: "p@ss/w#rd" }, proxied: true });
    onTestFinished(broker.stop);
    const call = async (command: string, ...args: string[]) => {
      const client = new Redis(broker.url, { tls: { ca: tls.ca } });
      return client.call(command, ...args).finally(() => client.disconnect());
    };

    await call("set", "kept", "yes");
    await broker.kill();
    await expect(once(connect(broker.port, "127.0.0.1"), "connect")).rejects.toThrow("ECONNREFUSED");
    await broker.restart();
    expect(await call("get", "kept")).toBe("yes");
    expect(broker.proxy?.accepted).toBe(2);

    await broker.stop();
    expect(existsSync(broker.folder)).toBe(false);
  });

  test("reports a bad setting in the broker's own words", async () => {
    await expect(startRedis({ config: { appendfsync: "sometimes" } })).rejects.toThrow("appendfsync sometimes");
  });

  test("ends, and loses its folder, when its parent is killed", async () => {
    const script = `
      const { startRedis } = await import(${JSON.stringify(new URL("index.ts", import.meta.url))});
      const { port, folder } = await startRedis();
      console.log(JSON.stringify({ port, folder }));`;
    const parent = spawn(process.execPath, ["--import", "tsx", "--input-type=module", "--eval", script]);
    onTestFinished(() => void parent.kill("SIGKILL"));
    const { port, folder } = JSON.parse(String((await once(parent.stdout, "data"))[0]));
    const socket = connect(port, "127.0.0.1").on("error", () => {});
    await once(socket.resume(), "connect");

    parent.kill("SIGKILL");
    await new Promise((resolve) => socket.once("close", resolve));
    await vi.waitFor(() => expect(existsSync(folder)).toBe(false), { timeout: 30_000 });
  });
});
