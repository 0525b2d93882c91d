export { answerOverHttp } from "./http.ts";
export { serveOverStdio } from "./stdio.ts";
