# Three replicas. Redis, the broker and the two secrets are yours to provide: see docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, disruption-budget.yaml]

labels:
  - pairs: { app.kubernetes.io/name: agentbus }
    includeSelectors: true

images:
  # Build deploy/Dockerfile, push it, and name it here.
  - { name: agentbus, newName: registry.example/agentbus, newTag: 0.1.0 }

# A change to this file gives the ConfigMap a new name, and so restarts the replicas in turn.
configMapGenerator:
  - name: agentbus
    files: [config.yaml]
