# A hub joined to a swarm that speaks NATS: see docs/gateways/nats.md. Copy the block into your config.yaml.
nats_bridge:
  url: nats://localhost:4222 # needs JetStream; nats://user:password@host:port, or tls://
  # credentials_file: bridge.creds
  # tls:
  #   ca: ca.pem
  stream: SWARM
  agent: nats-bridge # all native clients act under this name, and the policy judges it
  tenant: default
  roots: [swarm] # tasks whose topics start with one of these
  topics: ["builds.>"] # other topics; none by default
  workers: # tasks that native workers do; none by default
    - topic: swarm.dev.cluster.coder.>
      concurrency: 10 # tasks out at once
      timeout: 5m # an attempt fails after this much silence
