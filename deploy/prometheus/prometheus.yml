global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: leat
    # With authentication on, add a token that has the inspect permission:
    # authorization: {credentials_file: /run/secrets/leat-token}
    static_configs:
      - targets: [leat:7451]
