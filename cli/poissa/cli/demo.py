"""`poissa demo`: the whole job on simulated data, in a folder that is removed afterwards."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from rich import box
from rich.table import Column, Table

from poissa.cli.console import results
from poissa.cli.leaderboard import print_training
from poissa.errors import PoissaError
from poissa.registry import DEFAULT_NAME, Registry

if TYPE_CHECKING:
    from poissa.v1.absence_pb2 import Forecast

_COHORT, _NEW_RECORDS, _SHOWN = 1500, 200, 6


def demo() -> None:
    """Simulate a cohort, then train, register, serve and forecast. Leaves nothing behind."""
    from poissa.cli.training_run import train_and_register
    from poissa.client import Client
    from poissa.server import Server, Settings
    from poissa.training import Study
    from poissa.training.simulate import KNOWN_EFFECTS, simulate_cohort

    _step(f"1. Simulating {_COHORT:,} employees, among whom {KNOWN_EFFECTS}.")
    cohort = simulate_cohort(_COHORT, seed=1)
    new = simulate_cohort(_NEW_RECORDS, seed=2).drop(columns=["employee_id", "absence_days"])
    with TemporaryDirectory(prefix="poissa-demo-") as folder:
        _step("2. Training, and registering the best model in a temporary MLflow store.")
        registry = Registry(f"sqlite:///{Path(folder, 'mlflow.db').as_posix()}")
        study = Study(response="absence_days", id="employee_id")
        training, _ = train_and_register(cohort, study, registry, DEFAULT_NAME)
        print_training(training)
        found = [step.comparison.question for step in training.explanation.variables.selected]
        results.print(f"Predictors whose signs are known: {', '.join(dict.fromkeys(found))}")

        cache, audit_log = Path(folder, "cache"), Path(folder, "audit.log")
        settings = Settings(port=0, metrics_port=0, cache_dir=cache, audit_log=audit_log)
        with Server(settings, registry) as server, Client(server.address) as client:
            if not server.wait_until_serving(120):
                raise PoissaError("the server did not load the model")
            _step(f"3. Streaming {_NEW_RECORDS} new simulated records to {server.address}.")
            records = (row.to_dict() for _, row in new.iterrows())
            replies = list(client.stream(records, effects=True))  # type: ignore[arg-type]
    forecasts = [reply.forecast for reply in replies if reply.forecast]
    _print_forecasts(forecasts[:_SHOWN])
    highest = max(forecasts, key=lambda forecast: forecast.mean_days)
    _step(f"4. The largest effects behind the highest forecast, {highest.mean_days:.1f} days.")
    _print_effects(highest)
    results.print("Effects are associations, not causes. Next: poissa train --help")


def _step(text: str) -> None:
    results.print(f"\n{text}", style="bold")


def _table(first: str, *figures: str) -> Table:
    return Table(first, *(Column(name, justify="right") for name in figures), box=box.SIMPLE_HEAD)


def _print_forecasts(forecasts: list["Forecast"]) -> None:
    table = _table("record", "mean days", "P(any)", "median", "90th percentile", "P(≥10)", "P(≥30)")
    for number, forecast in enumerate(forecasts, 1):
        table.add_row(
            str(number),
            f"{forecast.mean_days:.1f}",
            f"{forecast.any_absence_probability:.0%}",
            *(str(quantile.days) for quantile in forecast.quantiles),
            *(f"{exceedance.probability:.0%}" for exceedance in forecast.exceedances),
        )
    results.print(table)


def _print_effects(forecast: "Forecast") -> None:
    table = _table("own answer against the usual one", "days", "95% interval", "P(any)")
    for effect in sorted(forecast.effects, key=lambda effect: -abs(effect.days))[:_SHOWN]:
        table.add_row(
            effect.question,
            f"{effect.days:+.1f}",
            f"{effect.days_low:+.1f} to {effect.days_high:+.1f}",
            f"{effect.any_absence_probability:+.1%}",
        )
    results.print(table)
