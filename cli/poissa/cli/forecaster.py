"""A model in this process, or one on a server, behind the same calls."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from poissa.errors import InputError, PoissaError
from poissa.registry import ModelVersion, Registry
from poissa.registry.names import check_name, parse_uri

if TYPE_CHECKING:
    import pandas as pd

    from poissa.client import Client, GroupForecast
    from poissa.model import Model
    from poissa.model.arrays import Array
    from poissa.model.team import TeamForecast


@dataclass(frozen=True)
class ForecastSource:
    version: ModelVersion
    id_column: str | None
    inputs: list[str]
    people: Callable[..., "pd.DataFrame"]
    # For a table of many groups, a function of one group's positions in it.
    groups: Callable[["pd.DataFrame"], Callable[..., "TeamForecast | GroupForecast"]]
    too_small: type[InputError]
    subject: str = ""  # what a model of a register forecasts, in words
    exposure: str = ""
    full_year: int = 0  # of exposure, if that is known
    max_days: int = 0
    team_column: str = ""  # read for a group's total, though it may be no predictor
    gain: tuple[float, float] | None = None  # in validation over the baseline, and its error
    model: "Model | None" = None  # if it is in this process

    def check_version(self, number: int | None) -> None:
        if number not in (None, self.version.version):
            raise PoissaError(
                f"the server moved from version {self.version.version} to {number} part of the "
                "way through; nothing was written, so run the command again"
            )


def local_forecaster(uri: str) -> ForecastSource:
    from poissa.model.team import SmallTeamError

    model, version = Registry().load(uri)
    rules, exposure = model.questionnaire.register, model.questionnaire.exposure
    return ForecastSource(
        version,
        model.questionnaire.id_column,
        [question.name for question in model.questionnaire.inputs],
        model.predict,
        partial(_local_groups, model),
        SmallTeamError,
        str(rules) if rules else "",
        exposure.name if exposure else "",
        rules.full_year if rules else 0,
        model.questionnaire.response.max_days,
        model.sharing.team_column,
        (model.validation.gain, model.validation.gain_se) if model.validation else None,
        model,
    )


def _local_groups(model: "Model", frame: "pd.DataFrame") -> Callable[..., "TeamForecast"]:
    """The answers are read together: for a small team, reading costs as much as forecasting."""
    from poissa.model.team import forecast_team

    answers = model.reader.read_table(frame)
    accepted = answers.accepted

    def forecast(rows: "Array", **request: Any) -> "TeamForecast":
        team = forecast_team(model, answers.take(rows[accepted[rows]]), **request)
        return replace(team, refused=len(rows) - team.members)

    return forecast


def served_model(model: str | None) -> tuple[str | None, int | None]:
    """The name and the pinned version that `--model` asks of a server."""
    if model is None:
        return None, None
    if ":" not in model:
        check_name(model)
        return model, None
    name, wanted = parse_uri(model)
    if isinstance(wanted, str) or not wanted:
        raise InputError(
            f"with --server, give --model {name} for the version that it serves, or "
            f"--model models:/{name}/VERSION for another; a server takes no alias"
        )
    return name, wanted


def remote_forecaster(client: "Client", version: int | None = None) -> ForecastSource:
    from poissa.client import SmallGroupError

    def group(frame: "pd.DataFrame", rows: "Array", **request: Any) -> "GroupForecast":
        return client.predict_group(frame.iloc[rows], version=version, **request)

    served = client.get_model(version=version)
    asked, rules, score = served.questionnaire, served.questionnaire.register, served.validation
    inputs = [question.name for whole in asked.questions for question in (whole, *whole.items)]
    return ForecastSource(
        ModelVersion(served.model_name, served.model_version),
        asked.id_column or None,
        [*inputs, asked.exposure, *rules.history_questions],
        partial(client.predict, version=version),
        lambda frame: partial(group, frame),
        SmallGroupError,
        rules.outcome and f"{rules.outcome}, in {rules.horizon}; learned from {rules.period}",
        asked.exposure,
        rules.full_year_days,
        asked.max_days,
        asked.team_column,
        (score.cv_mlpd - score.baseline_mlpd, score.gain_se)
        if served.HasField("validation")
        else None,
    )
