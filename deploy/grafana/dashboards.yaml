apiVersion: 1
providers:
  - name: AgentBus
    type: file
    options:
      path: /etc/grafana/agent-bus
