"""`poissa demo`: a year with a simulated register, in a folder that is removed afterwards."""

from datetime import date, timedelta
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
    import pandas as pd

    from poissa.client import Client
    from poissa.v1.absence_pb2 import Forecast

_STAFF, _YEARS, _SHOWN = 1200, 4, 6
_NEW_SPELL_DAYS = 40


def demo() -> None:
    """Simulate a register, then train, serve and forecast the year ahead. Leaves nothing behind."""
    from poissa.cli.training_run import train_and_register
    from poissa.client import Client
    from poissa.server import Server, Settings
    from poissa.training import Study
    from poissa.training.absence_register import Rules, prepare_table, simulate_workforce

    today = date.today()
    _step(f"1. Simulating {_YEARS} years of spells, contracts and answers of {_STAFF} employees.")
    staff = simulate_workforce(_STAFF, first_year=today.year - _YEARS, years=_YEARS + 1, seed=1)
    staff = staff.known_on(today.isoformat())
    years, ahead = (
        prepare_table(staff.questionnaire, staff.spells, employment=staff.employment, rules=rules)
        for rules in (Rules(every_year=True), Rules(as_of=today))
    )
    with TemporaryDirectory(prefix="poissa-demo-") as folder:
        _step(f"2. Training on {len(years.table):,} person-years, in a temporary MLflow store.")
        registry = Registry(f"sqlite:///{Path(folder, 'mlflow.db').as_posix()}")
        training, _ = train_and_register(years.table, Study(), registry, DEFAULT_NAME)
        print_training(training)

        cache, audit_log = Path(folder, "cache"), Path(folder, "audit.log")
        settings = Settings(port=0, metrics_port=0, cache_dir=cache, audit_log=audit_log)
        with Server(settings, registry) as server, Client(server.address) as client:
            if not server.wait_until_serving(120):
                raise PoissaError("the server did not load the model")
            _step(f"3. Forecasting the year from {today} for each unit, at {server.address}.")
            _print_units(client, ahead.table)
            _step(f"4. Streaming one person's spells, before and after {_NEW_SPELL_DAYS} days off.")
            forecasts = _before_and_after_a_spell(client, today)
    _print_forecasts(forecasts)
    _step("5. The largest effects behind the later forecast.")
    _print_effects(forecasts["after"])
    results.print("Effects are associations, not causes. Next: poissa prepare --help")


def _print_units(client: "Client", employees: "pd.DataFrame") -> None:
    table = _table("unit", "people", "expected days", "90% interval")
    for unit, members in employees.groupby("unit"):
        team = client.predict_group(members)
        interval = f"{team.quantiles[0.05]:,.0f} to {team.quantiles[0.95]:,.0f}"
        table.add_row(str(unit), str(team.members), f"{team.mean_days:,.0f}", interval)
    results.print(table)


def _before_and_after_a_spell(client: "Client", today: date) -> dict[str, "Forecast"]:
    def day(offset: int) -> date:
        return today + timedelta(offset)

    person = {"unit": "unit A", "sex": "female", "pain": 4, "employment_start": day(-2000)}
    cold = {"start": day(-400), "end": day(-398), "diagnosis": "J06"}
    back = {"start": today, "end": day(_NEW_SPELL_DAYS - 1), "diagnosis": "M51"}
    records = [
        person | {"as_of": today, "spells": [cold]},
        person | {"as_of": day(_NEW_SPELL_DAYS), "spells": [cold, back]},
    ]
    before, after = (reply.forecast for reply in client.stream(records, effects=True))
    assert before and after
    return {"before": before, "after": after}


def _step(text: str) -> None:
    results.print(f"\n{text}", style="bold")


def _table(first: str, *figures: str) -> Table:
    return Table(first, *(Column(name, justify="right") for name in figures), box=box.SIMPLE_HEAD)


def _print_forecasts(forecasts: dict[str, "Forecast"]) -> None:
    table = _table("", "mean days", "P(any)", "median", "90th percentile", "P(≥10)", "P(≥30)")
    for moment, forecast in forecasts.items():
        table.add_row(
            moment,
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
