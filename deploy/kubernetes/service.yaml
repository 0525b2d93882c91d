apiVersion: v1
kind: Service
metadata:
  name: agentbus
spec:
  ports:
    - { name: http, port: 7600, targetPort: http }
