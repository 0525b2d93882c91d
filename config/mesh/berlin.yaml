# One of three hubs: berlin links paris with a laptop that cannot be dialled. See docs/federation.md.
# Replace each key with what `agentbus hub key` prints at that hub. Saving this file changes the links of a running hub.
hub_id: berlin
host: 0.0.0.0
public_url: https://berlin.example.org:7600
tls:
  cert: berlin.pem
  key: berlin.key

peers:
  - id: paris
    url: https://paris.example.org:7600
    key: REPLACE-WITH-THE-PUBLIC-KEY-OF-PARIS-------
    export: ["news.>", "builds.>"] # the commons topics to send; default all
    import: [">"] # the topics to accept
    tenants: [default]
    transit: true # pass the laptop's messages on to paris, and paris's to the laptop
    timeout: 15s
    # tls:
    #   ca: our-authority.pem # if a private authority signed paris's certificate
  # With no url, berlin waits for the laptop to dial in and collect its messages.
  - id: laptop
    key: REPLACE-WITH-THE-PUBLIC-KEY-OF-LAPTOP------
    transit: true
