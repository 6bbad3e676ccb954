import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from poissa.client import Client, make_record
from poissa.model import Model, Request
from poissa.server.metrics import Tally, duration, families
from poissa.server.monitor import REASONS, Monitor
from poissa.training.analysis.drift import drift_reference
from poissa.v1 import absence_pb2 as pb


@pytest.fixture(scope="module")
def watched(model, cohort):
    answers = model.reader.read_table(cohort)
    return replace(model, drift=drift_reference(model, answers, np.arange(len(cohort))))


def of_people(counts):
    operational = ("calls", "records", "request_duration_seconds")
    return {key: value for key, value in counts.items() if key[0] not in operational}


def series(counts, *start):
    return np.array([value for key, value in sorted(counts.items()) if key[: len(start)] == start])


def test_nothing_about_people_moves_until_a_block_is_full(start, watched, records):
    server = start(watched)

    def send(count):
        new = [pb.Record(answers=record.answers) for record in records[:count]]
        old = [pb.Record(answers=record.answers, observed_days=2) for record in records[:count]]
        server.stub.Predict(pb.PredictRequest(records=new + old))
        return of_people(server.counts())

    assert send(49) == {}
    first = send(2)
    assert first["monitored_records", "1"] == first["observed_records", "1"] == 50
    assert send(48) == first
    assert send(130)["monitored_records", "1"] == 200
    # The 29 left over belong to the old version, and never join the new one's first block.
    server.swap(2, watched)
    assert {key[:2] for key in send(49)} == {
        (name, "1")
        for name in (
            "observed_records",
            "observed_log_loss",
            "observed_pit",
            "observed_outcome",
            "expected_outcome",
        )
    }
    assert send(1)["monitored_records", "2"] == 50


def test_the_training_rows_give_the_training_shares(start, watched, cohort):
    server = start(watched)
    with Client(server.address) as client:
        table = client.predict(cohort)
    counts, starting = server.counts(), Monitor(watched, "a", 1, Tally()).starting_samples()
    reference = {(key[0], *key[2:]): value for key, value in starting}
    for name in watched.questionnaire.names:
        answers = series(counts, "answers", "1", name)
        shares = series(reference, "answers_training_share", "1", name)
        np.testing.assert_allclose(answers / answers.sum(), shares)
        assert counts["answers_missing", "1", name] == cohort[name].isna().sum()
    shares = series(reference, "forecasts_training_share")
    np.testing.assert_allclose(series(counts, "forecasts") / len(cohort), shares)
    assert counts["forecast_mean", "1", "sum"] == pytest.approx(table["mean_days"].sum())
    assert {key for key in of_people(counts) if key[0] != "forecast_mean"} <= set(reference)


def test_clamped_and_refused_answers_count_as_out_of_range(server, cohort):
    frame = cohort[:100].copy()
    frame.loc[:6, "age"], frame.loc[50:52, "sex"] = 900, "x"
    with Client(server.address) as client:
        client.predict(frame)
    counts = server.counts()
    assert (counts["checked_records", "1"], counts["monitored_records", "1"]) == (100, 50)
    assert [counts["answers_out_of_range", "1", q] for q in ("age", "sex")] == [7, 3]


def test_refusals_are_counted_by_reason_in_whole_blocks(server, records):
    def send(records):
        server.stub.Predict(pb.PredictRequest(records=records))
        return {
            key[2]: n for key, n in server.counts().items() if key[0] == "refused_records" and n
        }

    bad = [{"sex": "x"}, {"sex": "y"}, {"MARKER": 1}, {"age": "x"}]
    assert send([*map(make_record, bad), *records[:45]]) == {}
    counted = {"UNKNOWN_LEVEL": 2, "UNKNOWN_QUESTION": 1, "NOT_A_NUMBER": 1}
    assert send(records[:1]) == counted
    assert send([make_record(bad[0])]) == counted


def test_every_reason_of_the_contract_has_its_series():
    proto = Path(pb.__file__).with_name("absence.proto").read_text()
    listed = proto.partition("message RecordError")[2].partition("string reason")[0]
    assert set(re.findall("[A-Z_]{5,}", listed)) == set(REASONS)


def test_a_record_with_an_outcome_is_forecast_once(server, cohort, records, monkeypatch):
    sizes, forecast = [], Model.forecast
    monkeypatch.setattr(
        Model, "forecast", lambda m, a, r: sizes.append(len(a)) or forecast(m, a, r)
    )
    record = pb.Record(answers=records[0].answers, observed_days=2)
    assert not server.stub.Predict(pb.PredictRequest(records=[record])).results[0].forecast.pmf
    with Client(server.address) as client:
        assert "pmf_0" not in client.predict(cohort, observed_days=cohort["absence_days"])
    assert sum(sizes) == 1 + len(cohort)


def test_observed_days_give_the_log_score_and_totals(server, model, cohort):
    days = cohort["absence_days"].where(cohort.index < 300)
    with Client(server.address) as client:
        client.predict(cohort, observed_days=days)
    counts, table = server.counts(), model.predict(cohort[:300], pmf=True)
    known = cohort["absence_days"][:300]
    loss = -sum(np.log(table.at[row, f"pmf_{y}"]) for row, y in known.items())
    assert counts["observed_records", "1"] == 300
    # Only the rows without an outcome are new traffic.
    assert counts["monitored_records", "1"] == counts["checked_records", "1"] == len(cohort) - 300
    assert counts["observed_log_loss", "1"] == pytest.approx(loss)
    assert series(counts, "observed_outcome").tolist() == [(known > 0).sum(), known.sum()]
    np.testing.assert_allclose(
        series(counts, "expected_outcome"), table[["p_any", "mean_days"]].sum()
    )


def test_the_pit_is_flat_only_for_days_drawn_from_the_forecasts(model, cohort):
    answers = model.reader.read_table(cohort.loc[cohort.index.repeat(10)])
    forecasts = model.forecast(answers, Request(pmf=True))
    draws = np.random.default_rng(0).random((len(answers), 1))
    days = (forecasts.pmf.cumsum(axis=1) < draws).sum(axis=1).astype(float)

    def departure(observed):
        tally = Tally()
        Monitor(model, "a", 1, tally).watch(forecasts, observed)
        return np.abs(series(dict(tally.take()), "observed_pit") / len(answers) - 0.1).max()

    assert departure(days) < 0.02 < 0.1 < departure(3 * days)


def test_samples_become_valid_prometheus_text():
    class Collector:
        def collect(self):
            odd = (("answers_missing", "m", "1", 'a "b"\\\nc'), 2)
            return families([*duration("Predict", 0.003), *duration("Predict", 99), odd, odd])

    text = generate_latest(Collector()).decode()
    found = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    name = "poissa_request_duration_seconds"
    assert [found[f"{name}_bucket", le, "Predict"] for le in ("0.0025", "0.005", "+Inf")] == [
        0,
        1,
        2,
    ]
    assert found[f"{name}_sum", "Predict"] == 99.003
    assert found["poissa_answers_missing_total", "m", 'a "b"\\\nc', "1"] == 4
