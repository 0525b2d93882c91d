export { answerOverHttp, type HttpExchange } from "./http.ts";
export type { CallTool, McpCall } from "./server.ts";
export { type StdioTools, serveOverStdio } from "./stdio.ts";
