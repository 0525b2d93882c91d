# What the other files extend. It is not for running by itself.
services:
  redis:
    image: redis:8-alpine
    restart: unless-stopped
    command:
      - redis-server
      - --appendonly yes
      - --appendfsync always
      - --maxmemory-policy noeviction
      - --requirepass ${REDIS_PASSWORD:?run init.sh}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run init.sh}
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 2s
      retries: 60
