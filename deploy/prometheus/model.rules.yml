# Does the model still suit its callers? Each alert has an entry in docs/runbook.md.
# Drift exists only for a version that is being served, and calibration for any that got outcomes.
# Each figure waits until its window has enough records.
groups:
  - name: poissa-model
    interval: 1m
    rules:
      # The population stability index. Half a record keeps an empty bin's logarithm finite.
      - record: poissa:answers:count
        expr: sum by (job, model, version, question, bin) (increase(poissa_answers_total[1d])) + 0.5
      - record: poissa:answers:share
        expr: |
          poissa:answers:count
            / ignoring (bin) group_left () (sum without (bin) (poissa:answers:count) >= 300)
      - record: poissa:answers:training_share
        expr: max by (job, model, version, question, bin) (poissa_answers_training_share)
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
          summary: "{{ $labels.model }}: answers to {{ $labels.question }} differ from training."

      - record: poissa:forecasts:count
        expr: sum by (job, model, version, bin) (increase(poissa_forecasts_total[1d])) + 0.5
      - record: poissa:forecasts:share
        expr: |
          poissa:forecasts:count
            / ignoring (bin) group_left () (sum without (bin) (poissa:forecasts:count) >= 300)
      - record: poissa:forecasts:training_share
        expr: max by (job, model, version, bin) (poissa_forecasts_training_share)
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
          summary: "{{ $labels.model }}: forecasts differ from those for the training cohort."

      - record: poissa:answers_missing:excess_share
        expr: |
          sum by (job, model, version, question) (increase(poissa_answers_missing_total[1d]))
            / ignoring (question) group_left ()
              (sum by (job, model, version) (increase(poissa_monitored_records_total[1d])) >= 300)
            - max by (job, model, version, question) (poissa_answers_missing_training_share)
      - alert: PoissaAnswersMissing
        expr: poissa:answers_missing:excess_share > 0.2
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }}: {{ $labels.question }} is unanswered far more than in training."

      - record: poissa:answers_out_of_range:share
        expr: |
          sum by (job, model, version, question) (increase(poissa_answers_out_of_range_total[1d]))
            / ignoring (question) group_left ()
              (sum by (job, model, version) (increase(poissa_checked_records_total[1d])) >= 300)
            and on (job, model, version) poissa_checked_records_total
      - alert: PoissaAnswersOutOfRange
        expr: poissa:answers_out_of_range:share > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }}: over 10% of {{ $labels.question }} is clamped or unusable."

      # A year's outcomes for an old version can come between two scrapes, and increase() would
      # miss them all. So a series that began within the week counts whole.
      - record: poissa:observed_records:week
        expr: |
          sum by (job, model, version) (
            max_over_time(poissa_observed_records_total[7d])
              unless last_over_time(poissa_observed_records_total[1d] offset 7d)
              or increase(poissa_observed_records_total[7d])
          )
      - record: poissa:observed_log_loss:week
        expr: |
          sum by (job, model, version) (
            max_over_time(poissa_observed_log_loss_total[7d])
              unless last_over_time(poissa_observed_log_loss_total[1d] offset 7d)
              or increase(poissa_observed_log_loss_total[7d])
          )
      - record: poissa:observed_outcome:week
        expr: |
          sum by (job, model, version, outcome) (
            max_over_time(poissa_observed_outcome_total[7d])
              unless last_over_time(poissa_observed_outcome_total[1d] offset 7d)
              or increase(poissa_observed_outcome_total[7d])
          )
      - record: poissa:expected_outcome:week
        expr: |
          sum by (job, model, version, outcome) (
            max_over_time(poissa_expected_outcome_total[7d])
              unless last_over_time(poissa_expected_outcome_total[1d] offset 7d)
              or increase(poissa_expected_outcome_total[7d])
          )

      - record: poissa:observed_records:count
        expr: |
          poissa:observed_records:week >= 1000
            and on (job, model, version) poissa_observed_records_total
      - record: poissa:log_loss:excess
        expr: |
          poissa:observed_log_loss:week / poissa:observed_records:count
            - max by (job, model, version) (poissa_validation_log_loss)
      - alert: PoissaLogLossHigh
        expr: poissa:log_loss:excess > 0.3
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} version {{ $labels.version }} scores worse than in validation."

      - record: poissa:outcome:observed_over_expected
        expr: |
          poissa:observed_outcome:week / poissa:expected_outcome:week
            and on (job, model, version) poissa:observed_records:count
      # Not on days, whose total a few long absences sway.
      - alert: PoissaMiscalibrated
        expr: |
          poissa:outcome:observed_over_expected{outcome="any"} > 1.25
            or poissa:outcome:observed_over_expected{outcome="any"} < 0.8
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} version {{ $labels.version }}: any absence is far from forecast."

      # The challenger's mean gain in log score over the version that made the forecasts.
      - record: poissa:shadow_records:count
        expr: |
          sum by (job, model, version, challenger) (last_over_time(poissa_shadow_records_total[7d]))
      - record: poissa:shadow:gain
        expr: |
          sum by (job, model, version, challenger) (last_over_time(poissa_shadow_log_score_gain[7d]))
            / poissa:shadow_records:count
      - record: poissa:shadow:standard_error
        expr: |
          sqrt(
            (
              sum by (job, model, version, challenger) (
                last_over_time(poissa_shadow_squared_gain_total[7d])
              ) / poissa:shadow_records:count - poissa:shadow:gain ^ 2
            ) / (poissa:shadow_records:count - 1)
          )
