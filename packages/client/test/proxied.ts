import { onTestFinished } from "vitest";
import { FaultProxy } from "../../../test/support/fault-proxy.ts";
import { startTestHub, type TestHubOptions } from "../../../test/support/test-hub.ts";

/** A hub, and a URL that reaches it through a recording fault proxy. */
export async function proxiedHub(options?: TestHubOptions) {
  const hub = await startTestHub(options);
  const proxy = await FaultProxy.start(Number(new URL(hub.url).port), { record: true });
  onTestFinished(() => proxy.stop());
  /** How many calls each frame held. On loopback frames are not masked, so their text can be read. */
  const frameSizes = () => {
    const frames =
      proxy
        .recorded("toServer")
        .toString("latin1")
        .match(/\[\{".*?\}\]/g) ?? [];
    return frames.map((frame) => JSON.parse(frame).length);
  };
  return { hub, proxy, frameSizes, url: `http://127.0.0.1:${proxy.port}` };
}
