# Scales the workers of sidecar.yaml by their group's backlog, to zero and back.
# Prometheus must scrape a broker that stays up, such as those of service.yaml, and
# the group must exist: declare it in the brokers' config file, or run a worker once.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: billing
spec:
  scaleTargetRef:
    name: billing
  minReplicaCount: 0
  maxReplicaCount: 20
  pollingInterval: 15
  cooldownPeriod: 300
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        # max, because each broker reports the whole backlog.
        query: max(leat_group_backlog{topic="orders",group="billing"})
        # The target backlog per worker.
        threshold: "1000"
        # Treat a missing series as an error, which keeps the replica count, not as a backlog of zero.
        ignoreNullValues: "false"
