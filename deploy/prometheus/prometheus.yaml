global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  # Every replica gives the holder's figures, so one target is enough and two would count them twice.
  - job_name: agentbus
    authorization:
      credentials_file: /run/secrets/metrics-token
    static_configs:
      - targets: ["load-balancer:7600"]
