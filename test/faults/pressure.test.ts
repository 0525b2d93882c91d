import { runHub, SMALL_HEAP } from "./hub-steps.ts";
import { pressureTests } from "./pressure.ts";

pressureTests(async () => [await runHub(SMALL_HEAP)]);
