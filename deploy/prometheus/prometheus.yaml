global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  # Each replica by itself, never through the load balancer.
  - job_name: agentbus
    authorization:
      credentials_file: /run/secrets/metrics-token
    static_configs:
      - targets: ["hub-1:7600", "hub-2:7600"]
