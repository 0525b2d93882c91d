apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: agentbus
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: agentbus }
