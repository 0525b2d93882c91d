import { errorMessage } from "@agentbus/protocol";
import { serve } from "./commands/serve.ts";

await serve().catch((error) => {
  console.error(`${error.name}: ${errorMessage(error)}`);
  process.exit(1);
});
