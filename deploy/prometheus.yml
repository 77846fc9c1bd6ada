# Add this to Prometheus's own file. docs/operate/monitoring.md explains it.

rule_files:
  - prometheus-rules.yml

scrape_configs:
  # The rules know the controllers by this name.
  - job_name: baryon
    scrape_interval: 15s
    scheme: https
    tls_config:
      # authorities/controllers.pem, from `baryon pki init`.
      ca_file: baryon-ca.pem
    authorization:
      # It holds the controllers' `metrics_token`.
      credentials_file: baryon-token
    static_configs:
      # Every controller and API-only process, and not an address in front of them.
      - targets: ["192.0.2.11:9696", "192.0.2.12:9696"]
