"""A loaded model version, with all that belongs to it. A swap replaces this one object."""

from dataclasses import dataclass, replace
from functools import cached_property

from poissa.model import Forecasts, Model, Request
from poissa.model.answers import Answers
from poissa.model.arrays import Array
from poissa.server.effect_writer import EffectWriter
from poissa.server.monitor import Monitor
from poissa.server.shadow import Shadow


@dataclass(frozen=True, eq=False)
class Served:
    name: str
    version: int
    model: Model
    monitor: Monitor
    shadow: Shadow  # one for all versions of the model

    @cached_property
    def name_bytes(self) -> int:
        """The room that a list of all question names takes in a message."""
        return sum(len(name.encode()) + 4 for name in self.model.questionnaire.names)

    @cached_property
    def effect_writer(self) -> EffectWriter:
        questionnaire = self.model.questionnaire
        return EffectWriter(questionnaire.names, not questionnaire.response.any_only)

    def forecast(self, answers: Answers, request: Request, observed: Array | None) -> Forecasts:
        """Forecasts, which the monitor has seen. It scores any `observed` days by their pmfs."""
        wanted = request if observed is None else replace(request, pmf=True)
        forecasts = self.model.forecast(answers, wanted)
        self.monitor.watch(forecasts, observed)
        if not request.pmf:
            forecasts.request, forecasts.pmf = request, None
        return forecasts
