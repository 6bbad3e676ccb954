# Does the model still suit its callers? Each alert has an entry in docs/runbook.md.
# A figure exists only for a version that is being served, and once its window has enough records.
groups:
  - name: poissa-model
    interval: 1m
    rules:
      # The population stability index. Half a record keeps an empty bin's logarithm finite.
      - record: poissa:answers:count
        expr: sum by (job, version, question, bin) (increase(poissa_answers_total[1d])) + 0.5
      - record: poissa:answers:share
        expr: |
          poissa:answers:count
            / ignoring (bin) group_left () (sum without (bin) (poissa:answers:count) >= 300)
      - record: poissa:answers:training_share
        expr: max by (job, version, question, bin) (poissa_answers_training_share)
      - record: poissa:answers:psi
        expr: |
          sum without (bin) (
            (poissa:answers:share - poissa:answers:training_share)
              * ln(poissa:answers:share / poissa:answers:training_share)
          )
      - alert: PoissaAnswerDrift
        expr: poissa:answers:psi > 0.25
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Answers to {{ $labels.question }} differ from those in training."

      - record: poissa:forecasts:count
        expr: sum by (job, version, bin) (increase(poissa_forecasts_total[1d])) + 0.5
      - record: poissa:forecasts:share
        expr: |
          poissa:forecasts:count
            / ignoring (bin) group_left () (sum without (bin) (poissa:forecasts:count) >= 300)
      - record: poissa:forecasts:training_share
        expr: max by (job, version, bin) (poissa_forecasts_training_share)
      - record: poissa:forecasts:psi
        expr: |
          sum without (bin) (
            (poissa:forecasts:share - poissa:forecasts:training_share)
              * ln(poissa:forecasts:share / poissa:forecasts:training_share)
          )
      - alert: PoissaForecastDrift
        expr: poissa:forecasts:psi > 0.25
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Forecasts differ from those for the training cohort.

      - record: poissa:answers_missing:excess_share
        expr: |
          sum by (job, version, question) (increase(poissa_answers_missing_total[1d]))
            / ignoring (question) group_left ()
              (sum by (job, version) (increase(poissa_monitored_records_total[1d])) >= 300)
            - max by (job, version, question) (poissa_answers_missing_training_share)
      - alert: PoissaAnswersMissing
        expr: poissa:answers_missing:excess_share > 0.2
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.question }} is unanswered far more often than in training."

      - record: poissa:answers_out_of_range:share
        expr: |
          sum by (job, version, question) (increase(poissa_answers_out_of_range_total[1d]))
            / ignoring (question) group_left ()
              (sum by (job, version) (increase(poissa_checked_records_total[1d])) >= 300)
            and on (job, version) poissa_checked_records_total
      - alert: PoissaAnswersOutOfRange
        expr: poissa:answers_out_of_range:share > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Over 10% of answers to {{ $labels.question }} are clamped or unusable."

      - record: poissa:observed_records:count
        expr: |
          sum by (job, version) (increase(poissa_observed_records_total[7d])) >= 1000
            and on (job, version) poissa_observed_records_total
      - record: poissa:log_loss:excess
        expr: |
          sum by (job, version) (increase(poissa_observed_log_loss_total[7d]))
            / poissa:observed_records:count
            - max by (job, version) (poissa_validation_log_loss)
      - alert: PoissaLogLossHigh
        expr: poissa:log_loss:excess > 0.3
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Forecasts score clearly worse than in validation.

      - record: poissa:outcome:observed_over_expected
        expr: |
          sum by (job, version, outcome) (increase(poissa_observed_outcome_total[7d]))
            / sum by (job, version, outcome) (increase(poissa_expected_outcome_total[7d]))
            and on (job, version) poissa:observed_records:count
      # Not on days, whose total a few long absences sway.
      - alert: PoissaMiscalibrated
        expr: |
          poissa:outcome:observed_over_expected{outcome="any"} > 1.25
            or poissa:outcome:observed_over_expected{outcome="any"} < 0.8
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The number of people with any absence is far from its forecast.
