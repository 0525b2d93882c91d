import { conformanceSuite } from "./conformance/index.ts";

conformanceSuite({ settings: () => ({ log_backend: "memory" }), durable: false });
