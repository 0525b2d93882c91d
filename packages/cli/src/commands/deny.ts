import { deciding } from "./approve.ts";

export const run = deciding("deny");
