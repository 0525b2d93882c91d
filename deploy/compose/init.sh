#!/bin/sh
# Makes the passwords and keys that the compose files need. It keeps any that exist.
set -eu
cd "$(dirname "$0")"
umask 077

touch .env
chmod 600 .env
# A last line without its end would swallow the first password.
[ -z "$(tail -c 1 .env)" ] || echo >> .env
for name in REDIS_PASSWORD RABBITMQ_PASSWORD GRAFANA_PASSWORD; do
  value=$(openssl rand -hex 24)
  grep -q "^$name=" .env || echo "$name=$value" >> .env
done

# The folder keeps other users out. The files themselves must be readable by the containers' users.
mkdir -p secrets
for hub in site berlin paris; do
  [ -s "secrets/$hub.key" ] || openssl genpkey -algorithm ed25519 -out "secrets/$hub.key"
done
touch secrets/metrics.token
chmod 644 secrets/*
