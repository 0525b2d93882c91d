import { type Message, RawJson } from "@agentbus/protocol";
import type { VNode } from "preact";
import type { Params } from "../live/route.ts";
import { useSession } from "../live/session.ts";
import { useAction } from "../live/use-action.ts";
import { Problem } from "../view/layout.tsx";

function jsonOf(text: string): RawJson {
  JSON.parse(text);
  return new RawJson(text.trim());
}

/** The box to send from. With `answering` it replies, where that message went. */
export function Composer({ answering, onSent }: { answering?: Message; onSent?(id: string): void }): VNode {
  const { me } = useSession();
  const { busy, error, run } = useAction();
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    const form = event.currentTarget as HTMLFormElement;
    const { kind = "to", target = "", text = "", json, commons } = Object.fromEntries(new FormData(form)) as Params;
    const where = !answering
      ? { [kind]: target.trim() }
      : answering.topic
        ? { topic: answering.topic }
        : { to: answering.sender === me.sub ? answering.to : answering.sender };
    run(async (bus) => {
      const payload = json ? jsonOf(text) : text;
      const sent = await bus.send({
        ...where,
        payload,
        reply_to: answering?.msg_group,
        scope: commons ? "commons" : undefined,
      });
      form.reset();
      onSent?.(sent.msg_group);
    });
  };
  return (
    <form class="form" onSubmit={submit}>
      {!answering && (
        <div class="toolbar">
          <select name="kind" aria-label="Send to">
            <option value="to">Agent</option>
            <option value="topic">Topic</option>
          </select>
          <input class="grow" name="target" aria-label="Recipient" placeholder="Its name" required />
        </div>
      )}
      <textarea name="text" rows={3} aria-label="Message" placeholder={`Write as ${me.sub}`} required />
      <Problem error={error} />
      <div class="toolbar">
        <label class="check">
          <input type="checkbox" name="json" /> JSON
        </label>
        <label class="check">
          <input type="checkbox" name="commons" /> May leave this hub
        </label>
        <button type="submit" class="primary end" disabled={busy}>
          {answering ? "Reply" : "Send"}
        </button>
      </div>
    </form>
  );
}
