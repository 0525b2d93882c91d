# One hub on the embedded log: docker compose -f hub.yaml up -d
name: agentbus

services:
  hub:
    extends: { file: parts.yaml, service: hub }
    ports: ["127.0.0.1:7600:7600"]
    volumes: ["home:/var/lib/agentbus"]

volumes:
  home:
