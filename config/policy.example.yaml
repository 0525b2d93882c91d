# The shipped policy. To change it, copy this file and name the copy in AGENT_BUS_POLICY, or under `policy` in the
# hub's config. The hub reloads it when it changes. docs/configuration.md describes the rules.
#
# The first rule that matches decides, and a call that matches none is denied.
# Put quotes around a value that starts with * or >.
rules:
  # Keep interns from writing to production topics, and from reading them.
  # - { action: "*", agent: "intern-*", topic: "prod.>", effect: deny }

  # Hold each agent of the hub paris to 100 messages a minute.
  # - { action: bus.send, agent: "*@paris", effect: allow, rate: 100/min }

  # Tasks for the local and core zones, and tasks from other hubs, wait for an operator's approval.
  - { action: bus.dispatch, topic: "*.*.local.>", effect: approve }
  - { action: bus.dispatch, topic: "*.*.core.>", effect: approve }
  - { action: bus.dispatch, agent: "*@*", effect: approve }

  - { action: "*", effect: allow }
