import { startTestHub } from "../support/test-hub.ts";
import { clockTests } from "./clock.ts";

clockTests(startTestHub);
