# Envoy in front of the brokers that the name "leat" resolves to.
static_resources:
  listeners:
    - name: leat
      address:
        socket_address: {address: 127.0.0.1, port_value: 7440}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: leat
                # Since Envoy 1.36 the default is 1,024. A client with that many open Subscribe
                # streams could not send an Ack on the same connection.
                http2_protocol_options: {max_concurrent_streams: 1000000}
                # An idle Subscribe stream has a heartbeat every 10 s. A Pull is idle for up to its wait.
                stream_idle_timeout: 300s
                route_config:
                  virtual_hosts:
                    - name: leat
                      domains: ["*"]
                      routes:
                        # No retry_policy: a retried Publish could be stored twice.
                        - match: {prefix: /}
                          route:
                            cluster: leat
                            # The default would end every Subscribe after 15 s.
                            timeout: 0s
                http_filters:
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: leat
      type: STRICT_DNS
      connect_timeout: 2s
      lb_policy: LEAST_REQUEST
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options: {max_concurrent_streams: 1000000}
      # Each open stream counts as a request. At the default of 1,024, Acks would be rejected.
      circuit_breakers:
        thresholds:
          - {max_requests: 1000000, max_pending_requests: 1000000}
      # A draining broker fails this check and receives no new calls. Its open streams continue.
      health_checks:
        - grpc_health_check: {}
          interval: 1s
          timeout: 1s
          healthy_threshold: 1
          unhealthy_threshold: 2
      load_assignment:
        cluster_name: leat
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: leat, port_value: 7450}
