"""Which rows of the register are sickness, which are leave, and which never happened."""

import numpy as np
from numpy.typing import NDArray

from poissa.errors import InputError
from poissa.model.history.rules import chapter_of, diagnosis_key, is_icd_code, resembles, type_key
from poissa.model.history.timeline import Flags, Ints
from poissa.model.privacy import MIN_PEOPLE, enough_people
from poissa.training.absence_register.fields import Fields
from poissa.training.absence_register.settings import Rules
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
            if type_key(value) not in names[np.unique(kind)]:
                raise InputError(f"{table.label}: no row has --keep {column}={value}")
        kept &= np.isin(names, list(map(type_key, values)))[kind]
    return kept


def sickness_rows(
    table: Fields, person: Ints, dated: Flags, rules: Rules
) -> tuple[Flags, tuple[str, ...]]:
    """The rows that are sickness, and its types: none if every type is sickness."""
    if rules.all_sickness:
        return dated, ()
    wanted = list(map(type_key, rules.sickness_types))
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
        shared = enough_people(person[dated])
        return dated, tuple(str(name) for name in names[present] if name and shared)
    for name in rules.sickness_types:
        if type_key(name) not in names[present]:
            raise InputError(f"{table.label}: no spell has --sickness-type {name}{listing()}")
    table.refuse(dated & (names == "")[kind], column, "the type is missing")
    settled = {*wanted, *map(type_key, rules.leave_types)}
    alike = [name not in settled and any(resembles(name, w) for w in wanted) for name in names]
    table.refuse(
        dated & np.array(alike)[kind],
        column,
        "the type resembles a sickness type; correct it, or name it with --sickness-type "
        "or --leave-type",
    )
    is_sickness: Flags = dated & np.isin(names, wanted)[kind]
    return is_sickness, tuple(wanted)


def _categories(table: Fields, column: str | None) -> tuple[np.ndarray, Ints]:
    text, positions = table.distinct(column)
    names, merged = np.unique([type_key(cell) for cell in text], return_inverse=True)
    return names, merged[positions]


def read_diagnoses(
    table: Fields, sick: Flags, rules: Rules
) -> tuple[NDArray[np.int8], Flags, bool]:
    """Each spell's chapter, whether it counts towards the outcome, and whether any has a code."""
    column = table.require("diagnosis") if rules.diagnoses else table.find("diagnosis")
    codes, positions = table.distinct(column)
    wanted = np.full(len(codes), not rules.diagnoses)
    for prefix in rules.diagnoses:
        matches = np.array([diagnosis_key(c).startswith(diagnosis_key(prefix)) for c in codes])
        if is_icd_code(prefix):  # F is not the start of "Flu"
            matches &= list(map(is_icd_code, codes))
        if not (matches[positions] & sick).any():
            raise InputError(
                f"{table.label}, column {column}: no sickness has --diagnosis {prefix}"
            )
        wanted |= matches
    chapters = np.array(list(map(chapter_of, codes)), np.int8)[positions]
    return chapters, wanted[positions], any(map(is_icd_code, codes))
