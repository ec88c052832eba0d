# Istio settings for the Service of service.yaml. That file sets appProtocol and
# terminationDrainDuration.
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  name: leat
spec:
  hosts: [leat]
  http:
    # No timeout, which is Istio's default: a timeout would end every Subscribe stream.
    - match:
        - port: 7450
      route:
        - destination:
            host: leat
            port: {number: 7450}
      # By default Istio retries a call that fails with UNAVAILABLE, but such a
      # Publish may have been stored.
      retries: {attempts: 0}
    - route:
        - destination:
            host: leat
            port: {number: 7451}
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata:
  name: leat
spec:
  host: leat
  trafficPolicy:
    # No affinity is needed: any broker accepts any Ack.
    loadBalancer: {simple: LEAST_REQUEST}
    connectionPool:
      http:
        # Each open stream counts as a request, so a low mesh-wide limit would reject Acks.
        http2MaxRequests: 1000000
---
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata:
  name: leat
spec:
  selector:
    matchLabels: {app: leat}
  mtls: {mode: STRICT}
  portLevelMtls:
    # For a Prometheus outside the mesh. leat still requires its token.
    "7451": {mode: PERMISSIVE}
