# One broker with its managed Redis, for one machine:
#   docker compose -f deploy/compose.yaml up --build
# Add "--profile monitoring" before "up" for Prometheus and Grafana.
name: leat

services:
  leat:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    image: leat
    environment:
      # The ports are published on loopback only. Enable authentication before you publish them elsewhere.
      LEAT_ALLOW_ANONYMOUS: "true"
      # The Unix socket serves the health check. It has no TLS, even when the TCP ports do.
      LEAT_LISTEN: 0.0.0.0:7450,unix:/tmp/leat.sock
      # The host name that Prometheus uses for the HTTP port.
      LEAT_HTTP_HOSTS: leat
    ports:
      - 127.0.0.1:7450:7450
      - 127.0.0.1:7451:7451
    volumes:
      - data:/data
    healthcheck:
      test: [CMD, leat, health, "--addr=unix:///tmp/leat.sock"]
      interval: 10s
    init: true
    restart: unless-stopped
    # Must exceed --drain-timeout.
    stop_grace_period: 40s

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.17.0
    volumes:
      - ./prometheus:/etc/prometheus:ro

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:13.4.1
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/leat.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/leat.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/leat.json:ro

volumes:
  data:
