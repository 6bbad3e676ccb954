import threading
from contextlib import ExitStack

import pytest

from poissa.model import Model
from tests.server.harness import records_of, worker


@pytest.fixture
def start(model, tmp_path):
    """Starts a worker, by default with the shared model."""
    with ExitStack() as stack:
        yield lambda model=model, **settings: stack.enter_context(
            worker(model, tmp_path, **settings)
        )


@pytest.fixture
def server(start):
    return start()


@pytest.fixture(scope="session")
def records(cohort):
    return records_of(cohort)


class Scoring:
    """Notes the size of each batch that the model scores, and can hold the scoring up."""

    def __init__(self):
        self.sizes, self.go = [], threading.Event()


@pytest.fixture
def held(monkeypatch):
    scoring, forecast = Scoring(), Model.forecast

    def waiting_forecast(self, answers, request):
        scoring.sizes.append(len(answers))
        assert scoring.go.wait(30)
        return forecast(self, answers, request)

    monkeypatch.setattr(Model, "forecast", waiting_forecast)
    yield scoring
    scoring.go.set()
