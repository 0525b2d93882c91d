import type { StorageSettings } from "../settings.ts";
import type { NatsServer } from "./server.ts";

/** A NATS server for a use other than the log. `setting` names its URL in errors. The client loads only now. */
export async function loadNatsServer(settings: StorageSettings["nats"], setting: string): Promise<NatsServer> {
  return new (await import("./server.ts")).NatsServer(settings, setting);
}
