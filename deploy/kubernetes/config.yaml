hub_id: site
# public_url: https://bus.example.org
allowed_hosts: [agentbus, "agentbus.*.svc", "agentbus.*.svc.cluster.local"]
replicas:
  port: 7601
