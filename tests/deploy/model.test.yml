# For `promtool test rules`. Each alert has a case that fires and a near one that does not.
rule_files: [../../deploy/prometheus/model.rules.yml]
evaluation_interval: 1m
tests:
  - name: answers drift in one question; two servers' opposite halves of another cancel
    interval: 1m
    input_series:
      - {series: 'poissa_answers_total{version="1",question="age",bin="0",instance="a"}', values: 0+16x100}
      - {series: 'poissa_answers_training_share{version="1",question="age",bin="0",instance="a"}', values: 0.5x100}
      - {series: 'poissa_answers_total{version="1",question="age",bin="1",instance="a"}', values: 0+4x100}
      - {series: 'poissa_answers_training_share{version="1",question="age",bin="1",instance="a"}', values: 0.5x100}
      - {series: 'poissa_answers_total{version="1",question="bmi",bin="0",instance="a"}', values: 0+13x100}
      - {series: 'poissa_answers_training_share{version="1",question="bmi",bin="0",instance="a"}', values: 0.5x100}
      - {series: 'poissa_answers_total{version="1",question="bmi",bin="1",instance="a"}', values: 0+7x100}
      - {series: 'poissa_answers_training_share{version="1",question="bmi",bin="1",instance="a"}', values: 0.5x100}
      - {series: 'poissa_answers_total{version="1",question="sex",bin="0",instance="a"}', values: 0+10x100}
      - {series: 'poissa_answers_training_share{version="1",question="sex",bin="0",instance="a"}', values: 0.5x100}
      - {series: 'poissa_answers_total{version="1",question="sex",bin="1",instance="a"}', values: 0+0x100}
      - {series: 'poissa_answers_training_share{version="1",question="sex",bin="1",instance="a"}', values: 0.5x100}
      - {series: 'poissa_answers_total{version="1",question="sex",bin="0",instance="b"}', values: 0+0x100}
      - {series: 'poissa_answers_training_share{version="1",question="sex",bin="0",instance="b"}', values: 0.5x100}
      - {series: 'poissa_answers_total{version="1",question="sex",bin="1",instance="b"}', values: 0+10x100}
      - {series: 'poissa_answers_training_share{version="1",question="sex",bin="1",instance="b"}', values: 0.5x100}
      - {series: 'poissa_answers_total{version="1",question="rare",bin="0",instance="a"}', values: 0+2x100}
      - {series: 'poissa_answers_training_share{version="1",question="rare",bin="0",instance="a"}', values: 0.5x100}
      - {series: 'poissa_answers_total{version="1",question="rare",bin="1",instance="a"}', values: 0+0x100}
      - {series: 'poissa_answers_training_share{version="1",question="rare",bin="1",instance="a"}', values: 0.5x100}
    promql_expr_test:
      - {eval_time: 40m, expr: &firing 'sum by (alertname, version, question) (ALERTS{alertstate="firing"})'}
      # By hand: shares of 0.8 and 0.2 against a half each give 0.3 ln 4 = 0.416.
      - eval_time: 100m
        expr: round(1000 * poissa:answers:psi{question="age"})
        exp_samples:
          - {labels: '{version="1",question="age"}', value: 415}  # less the half records
      - eval_time: 100m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="PoissaAnswerDrift",version="1",question="age"}', value: 1}

  - name: forecasts drift in version 1, not in 2; 3 has too few, and 4 is no longer served
    interval: 1m
    input_series:
      - {series: 'poissa_forecasts_total{version="1",bin="0"}', values: 0+20x100}
      - {series: 'poissa_forecasts_training_share{version="1",bin="0"}', values: 0.5x100}
      - {series: 'poissa_forecasts_total{version="1",bin="1"}', values: 0+0x100}
      - {series: 'poissa_forecasts_training_share{version="1",bin="1"}', values: 0.5x100}
      - {series: 'poissa_forecasts_total{version="2",bin="0"}', values: 0+12x100}
      - {series: 'poissa_forecasts_training_share{version="2",bin="0"}', values: 0.5x100}
      - {series: 'poissa_forecasts_total{version="2",bin="1"}', values: 0+8x100}
      - {series: 'poissa_forecasts_training_share{version="2",bin="1"}', values: 0.5x100}
      - {series: 'poissa_forecasts_total{version="3",bin="0"}', values: 0+2x100}
      - {series: 'poissa_forecasts_training_share{version="3",bin="0"}', values: 0.5x100}
      - {series: 'poissa_forecasts_total{version="3",bin="1"}', values: 0+0x100}
      - {series: 'poissa_forecasts_training_share{version="3",bin="1"}', values: 0.5x100}
      - {series: 'poissa_forecasts_total{version="4",bin="0"}', values: 0+20x70 stale}
      - {series: 'poissa_forecasts_training_share{version="4",bin="0"}', values: 0.5x70 stale}
      - {series: 'poissa_forecasts_total{version="4",bin="1"}', values: 0+0x70 stale}
      - {series: 'poissa_forecasts_training_share{version="4",bin="1"}', values: 0.5x70 stale}
    promql_expr_test:
      - eval_time: 100m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="PoissaForecastDrift",version="1"}', value: 1}

  - name: missing answers count above training's; version 2 has too few, and 3 is no longer served
    interval: 1m
    input_series:
      - {series: 'poissa_monitored_records_total{version="1"}', values: 0+20x100}
      - {series: 'poissa_checked_records_total{version="1"}', values: 0+20x100}
      - {series: 'poissa_answers_missing_total{version="1",question="age"}', values: 0+10x100}
      - {series: 'poissa_answers_missing_training_share{version="1",question="age"}', values: 0x100}
      - {series: 'poissa_answers_out_of_range_total{version="1",question="age"}', values: 0+3x100}
      - {series: 'poissa_answers_missing_total{version="1",question="bmi"}', values: 0+10x100}
      - {series: 'poissa_answers_missing_training_share{version="1",question="bmi"}', values: 0.4x100}
      - {series: 'poissa_answers_out_of_range_total{version="1",question="bmi"}', values: 0+1x100}
      - {series: 'poissa_monitored_records_total{version="2"}', values: 0+2x100}
      - {series: 'poissa_checked_records_total{version="2"}', values: 0+2x100}
      - {series: 'poissa_answers_missing_total{version="2",question="age"}', values: 0+1x100}
      - {series: 'poissa_answers_missing_training_share{version="2",question="age"}', values: 0x100}
      - {series: 'poissa_answers_out_of_range_total{version="2",question="age"}', values: 0+1x100}
      - {series: 'poissa_monitored_records_total{version="3"}', values: 0+20x70 stale}
      - {series: 'poissa_checked_records_total{version="3"}', values: 0+20x70 stale}
      - {series: 'poissa_answers_missing_total{version="3",question="age"}', values: 0+10x70 stale}
      - {series: 'poissa_answers_missing_training_share{version="3",question="age"}', values: 0x70 stale}
      - {series: 'poissa_answers_out_of_range_total{version="3",question="age"}', values: 0+3x70 stale}
    promql_expr_test:
      - eval_time: 100m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="PoissaAnswersMissing",version="1",question="age"}', value: 1}
          - {labels: '{alertname="PoissaAnswersOutOfRange",version="1",question="age"}', value: 1}

  - name: too many absent in version 1 and too few in 2; 3 is near enough, and 4 has too few records
    interval: 1m
    input_series:
      - {series: 'poissa_observed_records_total{version="1"}', values: 0+100x100}
      - {series: 'poissa_observed_log_loss_total{version="1"}', values: 0+220x100}
      - {series: 'poissa_validation_log_loss{version="1"}', values: 1.8x100}
      - {series: 'poissa_observed_outcome_total{version="1",outcome="any"}', values: 0+70x100}
      - {series: 'poissa_expected_outcome_total{version="1",outcome="any"}', values: 0+50x100}
      - {series: 'poissa_observed_records_total{version="2"}', values: 0+100x100}
      - {series: 'poissa_observed_log_loss_total{version="2"}', values: 0+170x100}
      - {series: 'poissa_validation_log_loss{version="2"}', values: 1.8x100}
      - {series: 'poissa_observed_outcome_total{version="2",outcome="any"}', values: 0+35x100}
      - {series: 'poissa_expected_outcome_total{version="2",outcome="any"}', values: 0+50x100}
      - {series: 'poissa_observed_records_total{version="3"}', values: 0+100x100}
      - {series: 'poissa_observed_log_loss_total{version="3"}', values: 0+200x100}
      - {series: 'poissa_validation_log_loss{version="3"}', values: 1.8x100}
      - {series: 'poissa_observed_outcome_total{version="3",outcome="any"}', values: 0+55x100}
      - {series: 'poissa_expected_outcome_total{version="3",outcome="any"}', values: 0+50x100}
      - {series: 'poissa_observed_records_total{version="4"}', values: 0+5x100}
      - {series: 'poissa_observed_log_loss_total{version="4"}', values: 0+20x100}
      - {series: 'poissa_validation_log_loss{version="4"}', values: 1.8x100}
      - {series: 'poissa_observed_outcome_total{version="4",outcome="any"}', values: 0+5x100}
      - {series: 'poissa_expected_outcome_total{version="4",outcome="any"}', values: 0+2x100}
      - {series: 'poissa_observed_outcome_total{version="3",outcome="days"}', values: 0+900x100}
      - {series: 'poissa_expected_outcome_total{version="3",outcome="days"}', values: 0+400x100}
    promql_expr_test:
      - eval_time: 100m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="PoissaLogLossHigh",version="1"}', value: 1}
          - {labels: '{alertname="PoissaMiscalibrated",version="1"}', value: 1}
          - {labels: '{alertname="PoissaMiscalibrated",version="2"}', value: 1}

  - name: two models' version 1 are judged apart, though one's outcomes all came between two scrapes
    interval: 1m
    input_series:
      - {series: 'poissa_observed_records_total{model="north",version="1"}', values: _x10 2000x90}
      - {series: 'poissa_observed_log_loss_total{model="north",version="1"}', values: _x10 4400x90}
      - {series: 'poissa_validation_log_loss{model="north",version="1"}', values: _x10 1.8x90}
      - {series: 'poissa_observed_records_total{model="south",version="1"}', values: 0+100x100}
      - {series: 'poissa_observed_log_loss_total{model="south",version="1"}', values: 0+180x100}
      - {series: 'poissa_validation_log_loss{model="south",version="1"}', values: 1.8x100}
      - {series: 'poissa_shadow_records_total{model="north",version="1",challenger="2"}', values: _x10 101x90}
      - {series: 'poissa_shadow_log_score_gain{model="north",version="1",challenger="2"}', values: _x10 -10.1x90}
      - {series: 'poissa_shadow_squared_gain_total{model="north",version="1",challenger="2"}', values: _x10 26.26x90}
    promql_expr_test:
      - eval_time: 100m
        expr: sum by (alertname, model) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="PoissaLogLossHigh",model="north"}', value: 1}
      # By hand: a mean of -0.1 and a mean square of 0.26 give the root of 0.25 / 100.
      - eval_time: 100m
        expr: round(1000 * sum(poissa:shadow:standard_error / poissa:shadow:gain))
        exp_samples: [{labels: "{}", value: -500}]
