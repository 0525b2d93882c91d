import type { OpenBrokerLog } from "../backend.ts";

export const openLog: OpenBrokerLog = () => Promise.reject(new Error("the nats backend is not built yet"));
