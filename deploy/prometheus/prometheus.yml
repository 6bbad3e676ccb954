# For Compose.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [service.rules.yml, model.rules.yml]
scrape_configs:
  - job_name: poissa
    static_configs:
      - targets: ["server:9464"]
