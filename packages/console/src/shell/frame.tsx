import type { VNode } from "preact";
import { useEffect } from "preact/hooks";
import { PulseContext, useTakenPulse } from "../live/pulse.ts";
import { href, useRoute } from "../live/route.ts";
import { useSession } from "../live/session.ts";
import { clockTime } from "../view/format.ts";
import { Icon } from "../view/icon.tsx";
import { Badge } from "../view/layout.tsx";
import { Text } from "../view/text.tsx";
import { Shortcuts } from "./keys.tsx";
import { PAGES } from "./pages.ts";
import { switchTheme } from "./theme.ts";

/** What stands around every page: the menu, who is signed in, and whether the hub answers. */
export function Frame(): VNode {
  const { me, leave } = useSession();
  const { page: path, params } = useRoute();
  const pulse = useTakenPulse();
  const page = PAGES.find((each) => each.path === path) ?? PAGES[0];
  const hub = pulse.value?.status.hub;
  const lastHeard = pulse.samples.at(-1)?.time;

  useEffect(() => {
    document.title = [page.title, hub, "AgentBus"].filter(Boolean).join(" · ");
    document.querySelector(".menu [aria-current=page]")?.scrollIntoView({ block: "nearest", inline: "center" });
  }, [page, hub]);
  useEffect(() => void scrollTo(0, 0), [page, params.from]);

  return (
    <PulseContext.Provider value={pulse}>
      <div class="frame">
        <aside class="side">
          <a class="brand" href={href("")}>
            AgentBus
          </a>
          <nav class="menu" aria-label="Pages">
            {PAGES.map((each) => {
              const waiting = pulse.value && each.waiting?.(pulse.value);
              return (
                <a key={each.path} href={href(each.path)} aria-current={each === page ? "page" : undefined}>
                  <Icon name={each.icon} />
                  {each.title}
                  {waiting && <Badge of={waiting.state}>{waiting.text}</Badge>}
                </a>
              );
            })}
          </nav>
          <footer>
            <span class="who">
              <Text of={me.sub} />
              <small>tenant {me.tenant}</small>
            </span>
            <Shortcuts />
            <button type="button" class="quiet" aria-label="Switch theme" title="Light or dark" onClick={switchTheme}>
              <Icon name="theme" />
            </button>
            <button type="button" class="quiet" aria-label="Sign out" title="Sign out" onClick={leave}>
              <Icon name="leave" />
            </button>
          </footer>
        </aside>
        <main>
          <header class="heading">
            <div>
              <h1>{page.title}</h1>
              <p>{page.about}</p>
            </div>
            <span role="status" aria-label="Connection">
              {pulse.error && <Badge of="down">Disconnected</Badge>}
              {hub && <Badge of="up">Live · {hub}</Badge>}
            </span>
          </header>
          {pulse.error && (
            <p class="notice bad" role="alert">
              <Icon name="warning" />
              <span>
                <strong>{lastHeard ? `Nothing from the hub since ${clockTime(lastHeard)}.` : "No answer."}</strong>{" "}
                Trying again: <Text of={pulse.error.message} />.
              </span>
            </p>
          )}
          <page.View params={params} />
        </main>
      </div>
    </PulseContext.Provider>
  );
}
