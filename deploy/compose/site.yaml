# A site: two replicas behind nginx, Redis, Prometheus and Grafana. Add one broker:
#   ./init.sh
#   docker compose -f site.yaml -f rabbitmq.yaml up -d --wait
name: agentbus-site

x-replica: &replica
  extends: { file: parts.yaml, service: hub }
  environment:
    AGENT_BUS_CONFIG: /etc/agentbus/config.yaml
    AGENT_BUS_HUB_ID: ${HUB_ID:-site}
    AGENT_BUS_PUBLIC_URL: ${PUBLIC_URL:-http://localhost:7600}
    AGENT_BUS_STATE_URL: redis://:${REDIS_PASSWORD:?run init.sh}@redis:6379
  secrets: [{ source: hub-key, target: /var/lib/agentbus/hub.key }]
  depends_on:
    redis: { condition: service_healthy }

services:
  hub-1: { <<: *replica, volumes: ["hub-1:/var/lib/agentbus", "./config.yaml:/etc/agentbus/config.yaml:ro"] }
  hub-2: { <<: *replica, volumes: ["hub-2:/var/lib/agentbus", "./config.yaml:/etc/agentbus/config.yaml:ro"] }

  load-balancer:
    extends: { file: parts.yaml, service: load-balancer }
    ports: ["127.0.0.1:7600:7600"]

  redis:
    extends: { file: redis.yaml, service: redis }
    volumes: ["redis:/data"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command: [--config.file=/etc/prometheus/prometheus.yaml, --storage.tsdb.path=/prometheus]
    secrets: [metrics-token]
    volumes: ["../prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run init.sh}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/datasource.yaml:/etc/grafana/provisioning/datasources/agent-bus.yaml:ro
      - ../grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/agent-bus.yaml:ro
      - ../grafana:/etc/grafana/agent-bus:ro
      - grafana:/var/lib/grafana

secrets:
  hub-key: { file: ./secrets/site.key }
  metrics-token: { file: ./secrets/metrics.token }

volumes:
  hub-1:
  hub-2:
  redis:
  prometheus:
  grafana:
