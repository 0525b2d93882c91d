export interface Payload {
  seq: number;
  [field: string]: unknown;
}

export const MIN_PAYLOAD_BYTES = 64;

// Keeps `seq` at ten digits, and so every payload at one size.
const FIRST_SEQ = 1_000_000_000;
const PROSE = "The retry loop keeps its lock while it waits, so a slow reply stalls every other worker. ";

/** Makes code reviews, as one agent might send another, that are exactly `bytes` long as JSON. */
export function payloadMaker(bytes: number): (index: number) => Payload {
  const findings: object[] = [];
  const template = { seq: FIRST_SEQ, type: "review", findings, summary: "" };
  let size = JSON.stringify(template).length;
  for (let index = 0; ; index++) {
    const finding = {
      file: `src/queue/worker-${index}.ts`,
      line: 40 + ((index * 37) % 400),
      blocking: index % 3 === 0,
      note: 'Release the lock before "await":\nthe reply can take seconds.',
    };
    const added = JSON.stringify(finding).length + (index > 0 ? 1 : 0);
    if (size + added > bytes * 0.6) break;
    findings.push(finding);
    size += added;
  }
  template.summary = "".padEnd(bytes - size, PROSE);
  return (index) => ({ ...template, seq: FIRST_SEQ + index });
}

export function indexOf(payload: Payload): number {
  return payload.seq - FIRST_SEQ;
}
