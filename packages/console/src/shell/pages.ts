import type { VNode } from "preact";
import { approvalsText, type Reading } from "../live/pulse.ts";
import type { PageProps } from "../live/route.ts";
import { Agents } from "../pages/agents.tsx";
import { Approvals } from "../pages/approvals.tsx";
import { Audit } from "../pages/audit.tsx";
import { Conversations } from "../pages/conversations.tsx";
import { DeadLetters } from "../pages/dead-letters.tsx";
import { Mesh } from "../pages/mesh.tsx";
import { Overview } from "../pages/overview.tsx";
import { Tail } from "../pages/tail.tsx";
import { Tasks } from "../pages/tasks.tsx";
import { Trace } from "../pages/trace.tsx";
import { brief } from "../view/format.ts";
import type { IconName } from "../view/icon.tsx";

interface Page {
  path: string;
  title: string;
  about: string;
  icon: IconName;
  /** Typed after G. */
  key: string;
  View(props: PageProps): VNode;
  /** What waits there for an operator. */
  waiting?(reading: Reading): { state: string; text: string } | undefined;
}

const marker = (count: number, state: string, text = brief(count)): { state: string; text: string } | undefined =>
  count > 0 ? { state, text } : undefined;

export const PAGES: [Page, ...Page[]] = [
  {
    path: "",
    title: "Overview",
    about: "How mail is moving, and where it waits.",
    icon: "pulse",
    key: "o",
    View: Overview,
  },
  {
    path: "agents",
    title: "Agents",
    about: "Who is here, and who is behind with their mail.",
    icon: "agents",
    key: "a",
    View: Agents,
  },
  {
    path: "mesh",
    title: "Mesh",
    about: "This hub's links to others.",
    icon: "mesh",
    key: "m",
    View: Mesh,
    waiting: ({ links }) => marker(links.filter(({ state }) => state === "down").length, "down"),
  },
  {
    path: "conversations",
    title: "Conversations",
    about: "The last 24 hours, by thread.",
    icon: "talk",
    key: "c",
    View: Conversations,
  },
  {
    path: "tail",
    title: "Live tail",
    about: "Traffic as it passes. Watching consumes nothing.",
    icon: "tail",
    key: "l",
    View: Tail,
  },
  {
    path: "tasks",
    title: "Tasks",
    about: "Work that has been handed out, newest first.",
    icon: "tasks",
    key: "t",
    View: Tasks,
  },
  {
    path: "approvals",
    title: "Approvals",
    about: "Tasks that the policy holds for your decision.",
    icon: "approve",
    key: "p",
    View: Approvals,
    waiting: ({ approvals }) => marker(approvals, "held", approvalsText(approvals)),
  },
  {
    path: "dead-letters",
    title: "Dead letters",
    about: "What could not be delivered, oldest first.",
    icon: "letter",
    key: "d",
    View: DeadLetters,
    waiting: ({ stats }) => marker(stats.dead_letters, "dead_letter"),
  },
  { path: "trace", title: "Trace", about: "Where one message is, and why.", icon: "trace", key: "r", View: Trace },
  {
    path: "audit",
    title: "Audit trail",
    about: "Denials and operators' changes, newest first.",
    icon: "audit",
    key: "u",
    View: Audit,
  },
];
