# Two sites, berlin and paris. Each has two replicas behind nginx, and one Redis for its state and its log.
#   ./init.sh
#   docker compose -f federation.yaml up -d --wait
#   docker compose -f federation.yaml exec berlin-1 agentbus hub add http://paris:7600 --allow-http --yes
#   docker compose -f federation.yaml exec paris-1 agentbus hub add http://berlin:7600 --allow-http --yes
name: agentbus-federation

x-berlin: &berlin
  extends: { file: parts.yaml, service: hub }
  environment:
    AGENT_BUS_HUB_ID: berlin
    AGENT_BUS_PUBLIC_URL: http://berlin:7600
    AGENT_BUS_STATE_URL: redis://:${REDIS_PASSWORD:?run init.sh}@berlin-redis:6379
    AGENT_BUS_REDIS_URL: redis://:${REDIS_PASSWORD:?run init.sh}@berlin-redis:6379
  secrets: [{ source: berlin-key, target: /var/lib/agentbus/hub.key }]
  depends_on:
    berlin-redis: { condition: service_healthy }

x-paris: &paris
  extends: { file: parts.yaml, service: hub }
  environment:
    AGENT_BUS_HUB_ID: paris
    AGENT_BUS_PUBLIC_URL: http://paris:7600
    AGENT_BUS_STATE_URL: redis://:${REDIS_PASSWORD:?run init.sh}@paris-redis:6379
    AGENT_BUS_REDIS_URL: redis://:${REDIS_PASSWORD:?run init.sh}@paris-redis:6379
  secrets: [{ source: paris-key, target: /var/lib/agentbus/hub.key }]
  depends_on:
    paris-redis: { condition: service_healthy }

services:
  berlin-1:
    <<: *berlin
    networks: { berlin: { aliases: [hub-1] }, mesh: {} }
    volumes: ["berlin-1:/var/lib/agentbus"]
  berlin-2:
    <<: *berlin
    networks: { berlin: { aliases: [hub-2] }, mesh: {} }
    volumes: ["berlin-2:/var/lib/agentbus"]
  berlin-redis:
    extends: { file: redis.yaml, service: redis }
    networks: [berlin]
    volumes: ["berlin-redis:/data"]
  berlin:
    extends: { file: parts.yaml, service: load-balancer }
    networks: [berlin, mesh]
    ports: ["127.0.0.1:7600:7600"]

  paris-1:
    <<: *paris
    networks: { paris: { aliases: [hub-1] }, mesh: {} }
    volumes: ["paris-1:/var/lib/agentbus"]
  paris-2:
    <<: *paris
    networks: { paris: { aliases: [hub-2] }, mesh: {} }
    volumes: ["paris-2:/var/lib/agentbus"]
  paris-redis:
    extends: { file: redis.yaml, service: redis }
    networks: [paris]
    volumes: ["paris-redis:/data"]
  paris:
    extends: { file: parts.yaml, service: load-balancer }
    networks: [paris, mesh]
    ports: ["127.0.0.1:7601:7600"]

networks:
  berlin:
  paris:
  mesh:

secrets:
  berlin-key: { file: ./secrets/berlin.key }
  paris-key: { file: ./secrets/paris.key }

volumes:
  berlin-1:
  berlin-2:
  berlin-redis:
  paris-1:
  paris-2:
  paris-redis:
