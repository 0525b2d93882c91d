import { startTestHub } from "../support/test-hub.ts";
import { behaviourSuite } from "./suite.ts";

behaviourSuite(startTestHub, { modelRuns: 40 });
