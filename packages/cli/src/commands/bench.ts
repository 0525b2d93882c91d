import { DEFAULT_LIMITS, HOUR, KIB, SECOND } from "@agentbus/protocol";
import { grouped, LOAD_FLAGS } from "../capacity/flags.ts";
import { type LoadResult, loadTest } from "../capacity/load-test.ts";
import { capacity, measuredOn } from "../capacity/model.ts";
import { command } from "../frame/command.ts";
import { CONNECTION_FLAGS, connectOptions } from "../frame/connection.ts";
import { CommandError } from "../frame/exit.ts";
import { duration, JSON_FLAG, wholeNumber } from "../frame/flags.ts";
import { note, show } from "../frame/output.ts";
import { stopSignal } from "../frame/signals.ts";
import { aligned, counted, details } from "../frame/table.ts";

const MOST = { senders: 1000, "in-flight": DEFAULT_LIMITS.batch, recipients: 1000, duration: HOUR };
const MOST_IN_FLIGHT = 50_000;

function report(result: LoadResult, expectation: string): string {
  const { backend, tenant, messages, messages_per_second, deliveries_per_second, cleaned_up } = result;
  const journal = cleaned_up.journal_cleared
    ? "and their messages"
    : `; their messages stay in the journal of the tenant ${tenant} for the usual time`;
  const summary = details({
    Backend: backend,
    Messages: `${grouped(messages)}, each received and acknowledged by all`,
    Measured: `${grouped(messages_per_second)} messages/s, ${grouped(deliveries_per_second)} deliveries/s`,
    Expected: expectation,
    Removed: `${counted(cleaned_up.agents, "agent")} with their mailboxes ${journal}`.replace(" ;", ";"),
  });
  const row = (name: string, times: object): string[] => [name, ...Object.values(times).map((ms) => ms.toFixed(2))];
  const times = [row("to confirmation", result.confirm_ms), row("to receipt", result.delivery_ms)];
  return `${summary}\n\n${aligned([["MILLISECONDS", "P50", "P90", "P99", "MAX"], ...times])}`;
}

const { token, tenant, home } = CONNECTION_FLAGS;

export const run = command({
  args: ["[URL]"],
  about:
    "Needs an operator's token. With the owner's it runs in a tenant of its own. Without --rate it takes all\n" +
    "that the hub can give, which slows the hub's real traffic. Ctrl-C ends it early, with its result.",
  flags: {
    duration: { value: "TIME", type: duration, help: "How long to send (default: 10s)" },
    rate: { value: "R", type: wholeNumber, help: "Messages per second (default: as many as are taken)" },
    senders: { value: "N", type: wholeNumber, help: "Connections that send (default: 64)" },
    "in-flight": { value: "N", type: wholeNumber, help: "Unconfirmed sends on each (default: 1)" },
    ...LOAD_FLAGS,
    ...JSON_FLAG,
    token,
    tenant,
    home,
  },
  examples: ["agentbus bench", "agentbus bench https://hub.example.org:7600 --token TOKEN --rate 500 --recipients 20"],
  async run(flags, [url]) {
    const { senders = 64, "in-flight": inFlight = 1, recipients = 1, payload: payloadBytes = KIB, rate } = flags;
    for (const [name, most] of Object.entries(MOST)) {
      if ((flags[name as keyof typeof MOST] ?? 0) <= most) continue;
      throw new CommandError(`--${name} is too large: choose at most ${name === "duration" ? "1h" : most}`, "usage");
    }
    if (flags.duration === 0) throw new CommandError("--duration is 0: choose a time such as 10s", "usage");
    if (senders * inFlight > MOST_IN_FLIGHT) {
      throw new CommandError(`--senders times --in-flight is over ${MOST_IN_FLIGHT}: lower one of them`, "usage");
    }
    const seconds = (flags.duration ?? 10 * SECOND) / SECOND;
    let [elapsed, before] = [0, 0];
    const result = await loadTest(connectOptions({ ...flags, url }), {
      shape: { senders, inFlight, subscribers: recipients > 1 ? recipients : undefined },
      payloadBytes,
      seconds,
      rate,
      signal: stopSignal(),
      onProgress(messages) {
        if (!flags.json) note(`${++elapsed} s of ${seconds}: ${grouped(messages - before)} messages/s`);
        before = messages;
      },
    });
    const measured = measuredOn(result.backend);
    const most = measured && capacity(measured, { recipients, payloadBytes, inFlight, senders });
    const expectation = most
      ? `${rate ? "up to " : ""}${grouped(most)} messages/s, by the model of ${measured.machine}`
      : `the model has no figures for ${result.backend}`;
    await show(flags, { ok: true, ...result, expected_messages_per_second: most }, () => report(result, expectation));
  },
});
