# For `promtool test rules`. Each alert has a case that fires and a near one that does not.
rule_files: [../../deploy/prometheus/service.rules.yml]
evaluation_interval: 1m
tests:
  - name: servers fail one by one, each in its own way
    interval: 1m
    input_series:
      - {series: 'up{job="poissa",instance="a"}', values: 1x9 0x40}
      - {series: 'poissa_model_version{job="poissa",model="north",instance="a"}', values: 1x9 stale}
      - {series: 'poissa_workers{job="poissa",instance="a"}', values: 1x9 stale}
      - {series: 'poissa_model_version{job="poissa",model="north",instance="b"}', values: 1x19 0x30}
      - {series: 'poissa_workers{job="poissa",instance="b"}', values: 1x50}
      - {series: 'poissa_model_version{job="poissa",model="north",instance="c"}', values: 1x50}
      - {series: 'poissa_workers{job="poissa",instance="c"}', values: 1x29 0x20}
    promql_expr_test:
      - {eval_time: 14m, expr: &firing 'sum by (alertname, instance, method, code) (ALERTS{alertstate="firing"})'}
      - eval_time: 29m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="PoissaInstanceDown",instance="a"}', value: 1}
          - {labels: '{alertname="PoissaInstanceDown",instance="b"}', value: 1}
      - eval_time: 36m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="PoissaDown"}', value: 1}
          - {labels: '{alertname="PoissaInstanceDown",instance="a"}', value: 1}
          - {labels: '{alertname="PoissaInstanceDown",instance="b"}', value: 1}
          - {labels: '{alertname="PoissaInstanceDown",instance="c"}', value: 1}

  - name: one model is lost everywhere, and another on one server only
    interval: 1m
    input_series:
      - {series: 'poissa_model_version{job="poissa",model="north",instance="a"}', values: 1x30}
      - {series: 'poissa_model_version{job="poissa",model="north",instance="b"}', values: 1x30}
      - {series: 'poissa_model_version{job="poissa",model="south",instance="a"}', values: 0x30}
      - {series: 'poissa_model_version{job="poissa",model="south",instance="b"}', values: 1x9 0x20}
      - {series: 'poissa_workers{job="poissa",instance="a"}', values: 1x30}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing}
      - eval_time: 20m
        expr: sum by (alertname, model) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="PoissaModelDown",model="south"}', value: 1}

  - name: no target at all
    interval: 1m
    alert_rule_test:
      - eval_time: 3m
        alertname: PoissaDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No server has both a model and a worker.}

  - name: an outage is told from a damaged version, and a short one is let pass
    interval: 1m
    input_series:
      - &model {series: 'poissa_model_version{job="poissa",model="north",instance="a"}', values: 1x60}
      - &worker {series: 'poissa_workers{job="poissa",instance="a"}', values: 1x60}
      - {series: 'poissa_registry_up{instance="a"}', values: 0x9 1x9 0x40}
      - {series: 'poissa_model_stale{instance="a"}', values: 1x9 0x9 1x40}
      - {series: 'poissa_registry_up{instance="b"}', values: 1x60}
      - {series: 'poissa_model_stale{instance="b"}', values: 0x29 1x30}
      - {series: 'poissa_model_cache_error{instance="b"}', values: 0x19 1x40}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing}
      - {eval_time: 34m, expr: *firing}
      - eval_time: 36m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="PoissaRegistryUnreachable",instance="a"}', value: 1}
          - {labels: '{alertname="PoissaModelStale",instance="b"}', value: 1}
          - {labels: '{alertname="PoissaModelNotCached",instance="b"}', value: 1}

  - name: the first internal error, the first burst of refusals, and later ones
    interval: 1m
    input_series:
      - *model
      - *worker
      - {series: 'poissa_calls_total{method="Predict",code="INTERNAL"}', values: _x10 1x29 2x20}
      - {series: 'poissa_calls_total{method="Predict",code="UNAUTHENTICATED"}', values: _x10 50x29 99x20}
      - {series: 'poissa_calls_total{method="Predict",code="PERMISSION_DENIED"}', values: _x10 3x29 6x20}
    promql_expr_test:
      - eval_time: 12m
        expr: *firing
        exp_samples: &failed_calls
          - {labels: '{alertname="PoissaInternalErrors",method="Predict"}', value: 1}
          - {labels: '{alertname="PoissaCallersRefused",code="UNAUTHENTICATED"}', value: 1}
      - {eval_time: 30m, expr: *firing}
      - {eval_time: 42m, expr: *firing, exp_samples: *failed_calls}

  - name: old errors are not new after one failed scrape, or after many
    interval: 1m
    input_series:
      - *model
      - *worker
      - {series: 'poissa_calls_total{job="poissa",instance="a",code="INTERNAL"}', values: 1x29 stale 1x60}
      - {series: 'poissa_calls_total{job="poissa",instance="a",code="UNAUTHENTICATED"}', values: 50x29 stale 50x60}
      - {series: 'poissa_calls_total{job="poissa",instance="b",code="INTERNAL"}', values: 1x29 stale _x19 1x40}
      - {series: 'up{job="poissa",instance="b"}', values: 1x29 0x19 1x40}
    promql_expr_test:
      - eval_time: 90m
        expr: count_over_time(ALERTS{alertname!~"Poissa.*Down"}[70m])

  - name: one certificate nears its end, and another is renewed in time
    interval: 1m
    input_series:
      - *model
      - *worker
      - {series: 'poissa_certificate_expiry_timestamp_seconds{instance="a"}', values: 1210200x60}
      - {series: 'poissa_certificate_expiry_timestamp_seconds{instance="b"}', values: 1210200x19 9000000x40}
    promql_expr_test:
      - {eval_time: 20m, expr: *firing}
      - eval_time: 30m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="PoissaCertificateExpiring",instance="a"}', value: 1}

  - name: load rises past the limits; tables may be slow
    interval: 1m
    input_series:
      - *model
      - *worker
      - {series: 'poissa_calls_total{code="OK"}', values: 0+1000x60}
      - {series: 'poissa_calls_total{code="RESOURCE_EXHAUSTED"}', values: 0+40x29 1200+80x30}
      - {series: 'poissa_request_duration_seconds_bucket{method="Predict",le="1.0"}', values: 0+995x29 29850+980x30}
      - {series: 'poissa_request_duration_seconds_bucket{method="Predict",le="2.5"}', values: 0+1000x60}
      - {series: 'poissa_request_duration_seconds_bucket{method="Predict",le="+Inf"}', values: 0+1000x60}
      - {series: 'poissa_request_duration_seconds_bucket{method="PredictTable",le="2.5"}', values: 0x60}
      - {series: 'poissa_request_duration_seconds_bucket{method="PredictTable",le="+Inf"}', values: 0+10x60}
    promql_expr_test:
      - {eval_time: 30m, expr: *firing}
      - eval_time: 50m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="PoissaOverloaded"}', value: 1}
          - {labels: '{alertname="PoissaSlow",method="Predict"}', value: 1}

  - name: passing faults, then lasting ones
    interval: 1m
    input_series:
      - *model
      - *worker
      - {series: 'poissa_worker_restarts_total{instance="a"}', values: 0x4 1x24 1+1x10}
      - {series: 'poissa_security_file_errors{instance="a"}', values: 0x9 1 0x18 1x10}
      - {series: 'poissa_audit_failures_total{instance="a"}', values: 0x29 1x10}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing}
      - eval_time: 35m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="PoissaWorkersRestarting",instance="a"}', value: 1}
          - {labels: '{alertname="PoissaSecurityFileBroken",instance="a"}', value: 1}
          - {labels: '{alertname="PoissaAuditFailing",instance="a"}', value: 1}
