# A hub's settings. Copy this file to config.yaml in the hub's home, or name it in AGENT_BUS_CONFIG.
# Every value shown is the default, so keep only the lines that you change. Keys behind a # have no default.
# Flags win over the environment, which wins over this file. Paths are relative to this file.
# docs/configuration.md describes each key.

host: 127.0.0.1 # 0.0.0.0 serves other machines: set tls too
port: 7600
log_level: info # debug, info, warn, error or silent

# hub_id: berlin # else made from the machine's name at the first start
# public_url: https://bus.example.org:7600 # where others reach this hub
allowed_hosts: [] # more names that it answers to, such as ["*.lab.example.org"]
# tls:
#   cert: hub.crt
#   key: hub.key.pem

# policy: policy.yaml # else the shipped policy, which policy.example.yaml shows

zones: [] # for task topics, beside cluster, uplink, sandbox, core and local

# To join a swarm on NATS, see nats-bridge.example.yaml.

# Outside issuers whose tokens this hub accepts: see docs/security.md.
issuers: []
# issuers:
#   - issuer: https://login.example.org
#     audience: agentbus
#     jwks_url: https://login.example.org/.well-known/jwks.json

# Linked hubs: see docs/federation.md.
peers: []
# peers:
#   - id: paris
#     url: https://paris.example.org:7600
#     key: PUBLIC_KEY # what `agentbus hub key` prints there

# Where messages are kept: see docs/backends. Left out, it is the first broker below that has an address, else embedded.
# log_backend: embedded # or memory, rabbitmq, kafka, nats, redis
# rabbitmq:
#   url: amqp://user:password@localhost:5672
# kafka:
#   bootstrap_servers: localhost:9092
# nats:
#   url: nats://localhost:4222
# redis:
#   url: redis://localhost:6379
accept_data_loss: [] # broker settings that can lose mail, and that the hub would refuse to start with

# Several processes as one hub, on a broker: see docs/replicas.md.
# state:
#   url: redis://localhost:6379
replicas:
  # host: 10.0.0.7 # where the other replicas reach this one
  port: 0 # any free port
  lease: 5s # a dead or paused holder is replaced after this long

limits:
  payload_bytes: 512 KiB
  meta_bytes: 16 KiB
  nesting: 64 # levels of arrays and objects in a payload
  request_bytes: 8 MiB # one HTTP body or stream frame
  batch: 1000 # actions in one
  mailbox_messages: 100000 # unread; an agent has one mailbox for direct mail and one for topics
  receive_messages: 500
  receive_bytes: 4 MiB
  wait_ms: 60000 # a longer wait is cut to this
  tenant_bytes_per_day: 64 GiB
  tenant_agents: 100000
  tenant_mailboxes: 200000
  tenant_subscriptions: 200000
  tenant_tasks: 1000000 # unfinished ones
  disk_reserve_bytes: 256 MiB # with less free, sends are refused and reading goes on

retention:
  presence: 90s # an agent is online for this long after a call
  journal: 24h # how far back history and replay reach
  unread: 30d # then direct mail becomes a dead letter, and topic mail is counted as missed
  dead_letters: 30d
  tasks: 30d # then a finished task is deleted
  agents: 90d # then a silent agent is forgotten, with its subscriptions
