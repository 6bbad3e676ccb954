"""Which rows of the register are sickness, which are leave, and which never happened."""

from difflib import SequenceMatcher

import numpy as np

from poissa.errors import InputError
from poissa.model.privacy import MIN_PEOPLE
from poissa.text import fold
from poissa.training.absence_register.fields import Fields
from poissa.training.absence_register.settings import Rules
from poissa.training.absence_register.timeline import Flags, Ints
from poissa.training.absence_register.unused_columns import unused_columns


def kept_rows(table: Fields, rules: Rules) -> Flags:
    """The rows that have, in each column named by `rules.keep`, one of the values given for it."""
    wanted: dict[str, list[str]] = {}
    for name, value in rules.keep:
        wanted.setdefault(table.named(name, "--keep"), []).append(value)
    kept = np.ones(len(table.frame), bool)
    for column, values in wanted.items():
        names, kind = _categories(table, column)
        for value in values:
            if _key(value) not in names[np.unique(kind)]:
                raise InputError(f"{table.label}: no row has --keep {column}={value}")
        kept &= np.isin(names, list(map(_key, values)))[kind]
    return kept


def sickness_rows(table: Fields, person: Ints, dated: Flags, rules: Rules) -> Flags:
    if rules.all_sickness:
        return dated
    wanted = list(map(_key, rules.sickness_types))
    column = table.require("type") if wanted else table.find("type")
    others = unused_columns(table, rules)
    if column is None and (varied := [n for n in others if table.frame[n].nunique() > 1]):
        raise InputError(
            f"{table.label}: one of the columns {varied} may tell sickness from "
            "other leave; name it with --type-column, or give --all-sickness"
        )
    names, kind = _categories(table, column)
    present = np.flatnonzero(np.bincount(kind[dated]))

    def listing() -> str:
        # A rare type, or free text, could point at one person.
        pairs = np.unique(kind[dated] << 32 | person[dated])
        people = np.bincount(pairs >> 32, minlength=len(names))
        common = [str(name) for name in names[people >= MIN_PEOPLE] if name]
        return f"; types that {MIN_PEOPLE} or more people have: {common[:30]}"

    if not wanted:
        if len(present) > 1:
            raise InputError(
                f"{table.label}, column {column}: {len(present)} types of absence; give "
                f"--sickness-type once for each that counts as sickness, or --all-sickness"
                f"{listing()}"
            )
        return dated
    for name in rules.sickness_types:
        if _key(name) not in names[present]:
            raise InputError(f"{table.label}: no spell has --sickness-type {name}{listing()}")
    table.refuse(dated & (names == "")[kind], column, "the type is missing")
    settled = {*wanted, *map(_key, rules.leave_types)}
    alike = [name not in settled and any(_resemble(name, w) for w in wanted) for name in names]
    table.refuse(
        dated & np.array(alike)[kind],
        column,
        "the type resembles a sickness type; correct it, or name it with --sickness-type "
        "or --leave-type",
    )
    is_sickness: Flags = dated & np.isin(names, wanted)[kind]
    return is_sickness


def _resemble(name: str, sickness: str) -> bool:
    """Whether one could be a misspelling, a short form or a variant of the other. Codes cannot."""
    if min(sum(map(str.isalpha, text)) for text in (name, sickness)) < 4:
        return False
    # In "sick leave" and "study leave", the shared last word says nothing.
    if " " in name and " " in sickness and name.split()[-1] == sickness.split()[-1]:
        name, sickness = name.rsplit(" ", 1)[0], sickness.rsplit(" ", 1)[0]
    return sickness[:4] in name or SequenceMatcher(None, name, sickness).ratio() >= 0.75


def _categories(table: Fields, column: str | None) -> tuple[np.ndarray, Ints]:
    text, positions = table.distinct(column)
    names, merged = np.unique([_key(cell) for cell in text], return_inverse=True)
    return names, merged[positions]


def _key(name: str) -> str:
    return fold(name.replace("_", " ")).strip(" .,;:")
