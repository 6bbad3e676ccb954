"""A simulated register, for trying `poissa prepare` without real people's data."""

from pathlib import Path

import numpy as np
import pandas as pd

from poissa.errors import InputError, require_frame


def simulate_register(
    people: pd.DataFrame,
    *,
    id_column: str = "id",
    date_column: str = "questionnaire_date",
    days_column: str = "absence_days",
    previous_days_column: str | None = None,
    leave_days: int = 25,
    seed: int = 0,
) -> pd.DataFrame:
    """Spells (id, start, end, type) whose working days add up to each person's yearly days.

    `days_column` fills the year from the person's date, and `previous_days_column` the year
    before it; days beyond the year's working days are cut. Both years also get up to
    `leave_days` of "annual leave" beside the "sickness". As in a real register, the rows come
    in no order, and some repeat or overlap others.
    """
    require_frame(people, "people")
    rng = np.random.default_rng(seed)
    answered = pd.to_datetime(people[date_column])
    year = pd.DateOffset(years=1)
    years = [
        (answered, answered + year, days_column),
        (answered - year, answered, previous_days_column),
    ]
    rows = []
    for starts, stops, column in years:
        days = people[column].to_numpy(float) if column else np.zeros(len(people))
        if not (np.isfinite(days) & (days >= 0) & (days == days.round())).all():
            raise InputError(f"column {column}: days must be whole numbers, 0 or more")
        firsts = starts.to_numpy("datetime64[D]")
        lengths = np.busday_count(firsts, stops.to_numpy("datetime64[D]"))
        for person, first, length, sick in zip(
            people[id_column], firsts, lengths, days.astype(int), strict=True
        ):
            spells = _place_spells(min(sick, length), leave_days, length, rng)
            rows += [(person, first, *spell) for spell in spells]

    spells_table = pd.DataFrame(rows, columns=[id_column, "year", "start", "end", "type"])
    repeats = spells_table.sample(frac=0.05, random_state=rng)
    repeats["start"] = rng.integers(repeats["start"], repeats["end"] + 1)
    register = pd.concat([spells_table, repeats]).sample(frac=1, random_state=rng)
    firsts = register.pop("year").to_numpy("datetime64[D]")
    for edge in ("start", "end"):
        offsets = register[edge].to_numpy(int)
        register[edge] = np.busday_offset(firsts, offsets, roll="forward").astype(str)
    return register.reset_index(drop=True)


def _place_spells(
    sick: int, leave: int, length: int, rng: np.random.Generator
) -> list[tuple[int, int, str]]:
    """First day, last day and type of spells that do not overlap, in working days from 0."""
    leave = min(leave, length - sick)
    spells = []
    for kind, days in (("sickness", sick), ("annual leave", leave)):
        if days:
            pieces = min(days, 1 + rng.poisson(1.0))
            sizes = 1 + rng.multinomial(days - pieces, rng.dirichlet(np.ones(pieces)))
            spells += [(int(size), kind) for size in sizes]
    days_at_work = np.sort(rng.integers(0, length - sick - leave + 1, len(spells)))
    placed, away = [], 0
    for worked, position in zip(days_at_work, rng.permutation(len(spells)), strict=True):
        size, kind = spells[position]
        placed.append((int(worked) + away, int(worked) + away + size - 1, kind))
        away += size
    return placed


def write_examples(tables: dict[str, pd.DataFrame]) -> None:
    """Save simulated tables under these names, as Finnish Excel would."""
    for name in tables:
        if Path(name).exists():
            raise SystemExit(f"error: {name} exists; run this in an empty folder")
    for name, table in tables.items():
        text = table.to_csv(sep=";", decimal=",", index=False, lineterminator="\n")
        Path(name).write_text(f"Simulated data\n\n{text}", encoding="cp1252")
        print(f"Wrote {name}: {len(table):,} simulated rows.")
