# To merge into the configuration of a cluster's own Prometheus.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [service.rules.yml, model.rules.yml]
scrape_configs:
  - job_name: poissa
    dns_sd_configs:
      - {names: [poissa-metrics.poissa.svc.cluster.local], type: A, port: 9464}
