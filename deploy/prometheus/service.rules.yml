# Is the service answering? Each alert has an entry in docs/runbook.md.
groups:
  - name: poissa-service
    rules:
      - alert: PoissaDown
        expr: absent(poissa_model_version{job="poissa"} > 0 and on (job, instance) poissa_workers > 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No server has both a model and a worker.

      - alert: PoissaModelDown
        expr: |
          max by (job, model) (poissa_model_version) == 0
            and on (job) poissa_model_version > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No server has {{ $labels.model }}, though other models are served."

      - alert: PoissaInstanceDown
        expr: |
          up{job="poissa"} == 0
            or max without (model) (poissa_model_version) == 0
            or poissa_workers == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is unreachable, or lacks a model or a worker."

      - alert: PoissaWorkersRestarting
        expr: increase(poissa_worker_restarts_total[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "Workers keep dying on {{ $labels.instance }}."

      # A status has no series until it first occurs, and increase() misses that first rise.
      # So a new series counts whole, unless it was missing only because scrapes failed.
      - alert: PoissaInternalErrors
        expr: |
          sum by (job, model, method) (
            increase(poissa_calls_total{code="INTERNAL"}[15m]) > 0
            or (
              poissa_calls_total{code="INTERNAL"}
              unless last_over_time(poissa_calls_total[10m] offset 15m)
              unless on (job, instance) up offset 15m == 0
            )
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.method }} calls for {{ $labels.model }} failed inside the server."

      - alert: PoissaOverloaded
        expr: |
          sum by (job) (rate(poissa_calls_total{code="RESOURCE_EXHAUSTED"}[5m]))
            / sum by (job) (rate(poissa_calls_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of calls are refused at a limit.

      - alert: PoissaSlow
        expr: |
          histogram_quantile(0.99, sum by (job, method, le) (
            rate(poissa_request_duration_seconds_bucket{method=~"Predict|PredictStream"}[5m])
          )) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of {{ $labels.method }} requests take more than a second."

      - alert: PoissaRegistryUnreachable
        expr: poissa_registry_up == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot resolve {{ $labels.model }} in the registry."

      - alert: PoissaModelStale
        expr: poissa_model_stale == 1 and poissa_registry_up == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot load the wanted version of {{ $labels.model }}."

      - alert: PoissaModelNotCached
        expr: poissa_model_cache_error == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has not cached {{ $labels.model }}."

      - alert: PoissaCallersRefused
        expr: |
          sum by (job, code) (
            increase(poissa_calls_total{code=~"UNAUTHENTICATED|PERMISSION_DENIED"}[15m]) > 0
            or (
              poissa_calls_total{code=~"UNAUTHENTICATED|PERMISSION_DENIED"}
              unless last_over_time(poissa_calls_total[10m] offset 15m)
              unless on (job, instance) up offset 15m == 0
            )
          ) > 10
        labels: {severity: warning}
        annotations:
          summary: "Calls are being refused as {{ $labels.code }}."

      - alert: PoissaSecurityFileBroken
        expr: poissa_security_file_errors > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is ignoring a broken TLS or callers file."

      - alert: PoissaCertificateExpiring
        expr: poissa_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} has under two weeks left."

      - alert: PoissaAuditFailing
        expr: increase(poissa_audit_failures_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is answering calls without recording them."
