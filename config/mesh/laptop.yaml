# A hub that listens on loopback alone. It dials berlin, and both directions use that connection.
hub_id: laptop

peers:
  - id: berlin
    url: https://berlin.example.org:7600
    key: REPLACE-WITH-THE-PUBLIC-KEY-OF-BERLIN------
    transit: true
    reaches: [paris]
