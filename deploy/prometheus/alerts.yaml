# docs/operations.md has a runbook under each alert's name. The scrape job's name must start with "agentbus".
groups:
  - name: agentbus
    rules:
      - alert: AgentBusDown
        expr: up{job=~"agentbus.*"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The hub at {{ $labels.instance }} cannot be scraped."

      - alert: AgentBusNotReady
        expr: agent_bus_ready == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.hub }} cannot store messages on {{ $labels.backend }}."

      - alert: AgentBusDiskFilling
        expr: >
          agent_bus_disk_free_bytes < 2 * agent_bus_disk_reserve_bytes
          or predict_linear(agent_bus_disk_free_bytes[1h], 4 * 3600) < agent_bus_disk_reserve_bytes
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The disk of {{ $labels.hub }} is near its reserve, or will reach it within four hours."

      - alert: AgentBusSendsRefused
        expr: >
          sum without (kind, outcome) (rate(agent_bus_messages_total{outcome="refused"}[5m]))
          > 0.05 * sum without (kind, outcome) (rate(agent_bus_messages_total[5m]))
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.hub }} refuses over 5% of the messages of {{ $labels.tenant }}."

      - alert: AgentBusSendsSlow
        expr: histogram_quantile(0.99, rate(agent_bus_send_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "One commit in a hundred at {{ $labels.hub }} takes {{ $value | humanizeDuration }} or more."

      - alert: AgentBusMailStuck
        expr: agent_bus_backlog_age_seconds{kind="direct"} > 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A direct message of {{ $labels.tenant }} at {{ $labels.hub }} is unread after {{ $value | humanizeDuration }}."

      - alert: AgentBusMailboxFilling
        expr: agent_bus_fullest_mailbox_ratio > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A {{ $labels.kind }} mailbox of {{ $labels.tenant }} at {{ $labels.hub }} is {{ $value | humanizePercentage }} full."

      - alert: AgentBusDeadLetters
        expr: increase(agent_bus_dead_letters_filed_total[1h]) > 0 and agent_bus_dead_letters > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.tenant }} has new dead letters at {{ $labels.hub }}: {{ $labels.reason }}."

      - alert: AgentBusLinkDown
        expr: agent_bus_link_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The link from {{ $labels.hub }} to {{ $labels.peer }} carries nothing."

      - alert: AgentBusTasksOverdue
        expr: agent_bus_tasks_overdue > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} tasks of {{ $labels.tenant }} at {{ $labels.hub }} were not claimed in time."

      - alert: AgentBusApprovalsWaiting
        expr: agent_bus_tasks{state="held"} > 0
        for: 30m
        labels: { severity: info }
        annotations:
          summary: "{{ $value }} tasks of {{ $labels.tenant }} at {{ $labels.hub }} wait for approval."
