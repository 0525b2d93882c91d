/** One server-sent event. JSON has raw line breaks only between its tokens, so spaces can stand in for them. */
export function sseFrame(json: string, event?: string): string {
  const line = json.includes("\n") || json.includes("\r") ? json.replace(/[\r\n]/g, " ") : json;
  return `${event === undefined ? "" : `event: ${event}\n`}data: ${line}\n\n`;
}
