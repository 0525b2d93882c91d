apiVersion: apps/v1
kind: Deployment
metadata:
  name: agentbus
spec:
  replicas: 3
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    spec:
      automountServiceAccountToken: false
      # A Service named agent-bus would otherwise set AGENT_BUS_PORT.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: agentbus }
      # Links, since link-keys.json is in the secret only after a rotation, and a subPath mount would never change.
      initContainers:
        - name: link-keys
          image: agentbus
          command:
            - sh
            - -c
            - >-
              mkdir -p -m 700 /var/lib/agentbus/home &&
              ln -sf /etc/agentbus-keys/hub.key /etc/agentbus-keys/link-keys.json /var/lib/agentbus/home
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: home, mountPath: /var/lib/agentbus }
      containers:
        - name: hub
          image: agentbus
          ports:
            - { name: http, containerPort: 7600 }
            - { name: replicas, containerPort: 7601 }
          env:
            # The volume itself is open to all users.
            - { name: AGENT_BUS_HOME, value: /var/lib/agentbus/home }
            - { name: AGENT_BUS_CONFIG, value: /etc/agentbus/config.yaml }
            - name: AGENT_BUS_REPLICA_HOST
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
            # Named, so that a pod cannot start without it as a hub of its own.
            - name: AGENT_BUS_STATE_URL
              valueFrom: { secretKeyRef: { name: agentbus-env, key: AGENT_BUS_STATE_URL } }
          envFrom:
            - secretRef: { name: agentbus-env }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 1
            failureThreshold: 180
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            periodSeconds: 10
          # No replica is ready between two holders, so this outlasts a failover.
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 2
            periodSeconds: 3
            failureThreshold: 5
          # The Service stops sending new connections meanwhile.
          lifecycle:
            preStop: { exec: { command: [sleep, "5"] } }
          resources:
            requests: { cpu: "1", memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext: *confined
          volumeMounts:
            - { name: home, mountPath: /var/lib/agentbus }
            - { name: keys, mountPath: /etc/agentbus-keys, readOnly: true }
            - { name: config, mountPath: /etc/agentbus, readOnly: true }
      volumes:
        # A replica keeps nothing of its own.
        - { name: home, emptyDir: {} }
        - name: keys
          secret: { secretName: agentbus-key, defaultMode: 288 } # 0440
        - name: config
          configMap: { name: agentbus }
