# Brokers that many applications share, on your own Redis. Create the secrets first:
#   kubectl create secret generic leat-redis --from-literal=url=redis://:PASSWORD@redis:6379
#   kubectl create secret generic leat-tokens --from-literal=apps="$(openssl rand -hex 32)" \
#     --from-literal=operators="$(openssl rand -hex 32)" --from-literal=prometheus="$(openssl rand -hex 32)"
# Tokens are sent unencrypted unless you add tls-cert and tls-key, or a service mesh.
apiVersion: v1
kind: ConfigMap
metadata:
  name: leat
data:
  leat.yaml: |
    redis-file: /run/secrets/redis/url
    tokens:
      - {name: apps, file: /run/secrets/tokens/apps}
      - {name: operators, file: /run/secrets/tokens/operators}
      - {name: prometheus, file: /run/secrets/tokens/prometheus}
    rules:
      - {callers: ["token:apps"], publish: ["*"], subscribe: ["*"]}
      - {callers: ["token:operators"], admin: ["*"]}
      - {callers: ["token:prometheus"], inspect: ["*"]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: leat
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: leat}
  template:
    metadata:
      labels: {app: leat}
      annotations:
        # Without this, Istio's classic sidecar ends the broker's drain after 5 s.
        proxy.istio.io/config: '{"terminationDrainDuration": "35s"}'
    spec:
      # Must exceed the sum of the preStop sleep and --drain-timeout.
      terminationGracePeriodSeconds: 40
      # A Service named leat would otherwise add variables such as LEAT_PORT to the environment.
      enableServiceLinks: false
      automountServiceAccountToken: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: leat}
      containers:
        - name: leat
          image: leat # built from deploy/Dockerfile, and pushed to your registry
          args:
            - serve
            - --config=/etc/leat/leat.yaml
            - --listen=0.0.0.0:7450,unix:/run/leat/leat.sock
          ports:
            - {name: grpc, containerPort: 7450}
            - {name: http, containerPort: 7451}
          # The probes use the Unix socket, which has no TLS, so they work with and without tls-cert.
          # --live does not depend on Redis, so a Redis outage restarts no broker.
          startupProbe:
            exec: {command: [leat, health, --live, "--addr=unix:///run/leat/leat.sock"]}
            timeoutSeconds: 3
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            exec: {command: [leat, health, --live, "--addr=unix:///run/leat/leat.sock"]}
            timeoutSeconds: 3
          readinessProbe:
            exec: {command: [leat, health, "--addr=unix:///run/leat/leat.sock"]}
            timeoutSeconds: 3
            periodSeconds: 2
          lifecycle:
            # Lets proxies remove this pod before it starts to reject new streams.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: config, mountPath: /etc/leat, readOnly: true}
            - {name: redis, mountPath: /run/secrets/redis, readOnly: true}
            - {name: tokens, mountPath: /run/secrets/tokens, readOnly: true}
            - {name: socket, mountPath: /run/leat}
      volumes:
        - {name: config, configMap: {name: leat}}
        - {name: redis, secret: {secretName: leat-redis}}
        - {name: tokens, secret: {secretName: leat-tokens}}
        - {name: socket, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: leat
  labels: {app: leat}
spec:
  selector: {app: leat}
  ports:
    - {name: grpc, port: 7450, targetPort: grpc, appProtocol: grpc}
    - {name: http, port: 7451, targetPort: http, appProtocol: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: leat
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: leat}
