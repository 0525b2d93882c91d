# RabbitMQ as the log of site.yaml.
x-replica: &replica
  environment:
    AGENT_BUS_RABBITMQ_URL: amqp://agentbus:${RABBITMQ_PASSWORD:?run init.sh}@rabbitmq:5672
  depends_on:
    rabbitmq: { condition: service_healthy }

services:
  hub-1: *replica
  hub-2: *replica

  rabbitmq:
    image: rabbitmq:4.2-alpine
    # RabbitMQ keeps its data under its host name.
    hostname: rabbitmq
    restart: unless-stopped
    environment:
      RABBITMQ_DEFAULT_USER: agentbus
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:?run init.sh}
    ulimits: { nofile: 65536 }
    volumes: ["rabbitmq:/var/lib/rabbitmq"]
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "5672"]
      interval: 3s
      retries: 60

volumes:
  rabbitmq:
