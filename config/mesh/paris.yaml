# A hub on RabbitMQ that reaches the laptop through berlin. Linked hubs need not share a backend.
hub_id: paris
host: 0.0.0.0
public_url: https://paris.example.org:7600
tls:
  cert: paris.pem
  key: paris.key
rabbitmq:
  url: amqp://localhost

peers:
  - id: berlin
    url: https://berlin.example.org:7600
    key: REPLACE-WITH-THE-PUBLIC-KEY-OF-BERLIN------
    transit: true
    reaches: [laptop] # direct messages to name@laptop go this way
