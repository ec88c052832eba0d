# A worker with a sidecar broker. It needs the secret leat-redis: see service.yaml.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: billing
spec:
  selector:
    matchLabels: {app: billing}
  template:
    metadata:
      labels: {app: billing}
    spec:
      # The worker's longest job, plus a few seconds for the broker.
      terminationGracePeriodSeconds: 60
      enableServiceLinks: false
      initContainers:
        # restartPolicy makes this a native sidecar: it is ready before the worker
        # starts, and accepts the worker's last Acks before it is stopped.
        - name: leat
          restartPolicy: Always
          image: leat # built from deploy/Dockerfile, and pushed to your registry
          args:
            - serve
            - --redis-file=/run/secrets/redis/url
            # Only this pod can reach gRPC.
            - --listen=127.0.0.1:7450,unix:/run/leat/leat.sock
            # Prometheus scrapes the HTTP port from outside the pod. Without the console and
            # the per-topic series, that port is read-only and exposes no topic or group name.
            - --allow-anonymous
            - --console=false
            - --metrics=broker
          ports:
            - {name: leat-http, containerPort: 7451}
          # The probes use the Unix socket, which has no TLS, so they work with and without --tls-cert.
          startupProbe:
            exec: {command: [leat, health, "--addr=unix:///run/leat/leat.sock"]}
            timeoutSeconds: 3
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            exec: {command: [leat, health, --live, "--addr=unix:///run/leat/leat.sock"]}
            timeoutSeconds: 3
          # No readinessProbe: a Redis outage would remove every pod of the
          # application from its Service at once.
          resources:
            requests: {cpu: 20m, memory: 48Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: redis, mountPath: /run/secrets/redis, readOnly: true}
            - {name: leat-socket, mountPath: /run/leat}
      containers:
        - name: billing
          image: billing # your worker
          env:
            - {name: LEAT_ADDR, value: "127.0.0.1:7450"}
      volumes:
        - {name: redis, secret: {secretName: leat-redis}}
        - {name: leat-socket, emptyDir: {}}
