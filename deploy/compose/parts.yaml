# What the other files extend. It is not for running by itself.
services:
  hub:
    build: { context: ../.., dockerfile: deploy/Dockerfile }
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    ulimits: { nofile: 65536 }

  load-balancer:
    image: nginx:1.28-alpine
    restart: unless-stopped
    volumes: ["./nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
