"""The section on the training table: its size, its answers and its missing values."""

from collections.abc import Sequence

import numpy as np

from poissa.model.arrays import Array
from poissa.model.privacy import coarsen, enough_people
from poissa.model.questionnaire import Question
from poissa.training.evaluation.groups import group_answers
from poissa.training.report.blocks import Block, Bullets, Field, Section, Table, Tiles
from poissa.training.report.subject import Subject
from poissa.training.report.wording import FEW, signed, without_counts

_SHOWN_LEVELS = 5
_KINDS = {
    "numeric": "number",
    "binary": "two levels",
    "ordinal": "ordered levels",
    "categorical": "unordered levels",
}


def absence_tiles(subject: Subject) -> list[tuple[str, str]]:
    whole, absent = subject.data, subject.data.y > 0
    if not (enough_people(whole.people[absent]) and enough_people(whole.people[~absent])):
        return []
    tiles = [
        (
            f"{absent.mean():.0%}",
            "of rows had some absence"
            if subject.evidence.last_day > 1
            else "of rows had the outcome",
        )
    ]
    if subject.evidence.last_day > 1:
        tiles.append((f"{whole.y.mean():.1f}", "days absent, on average"))
    return tiles


def data_section(
    subject: Subject, response_tiles: Sequence[tuple[str, str]] = (), study: Sequence[Block] = ()
) -> Section:
    whole = subject.data
    questions = whole.questionnaire.questions
    tiles = [(f"{subject.people:,}", "people")]
    if len(whole) > subject.people:
        tiles.append((f"{len(whole):,}", "rows"))
    tiles.append((str(len(questions)), "predictor" if len(questions) == 1 else "predictors"))
    blocks: list[Block] = [Tiles([*tiles, *response_tiles]), *study]
    if notes := subject.training.data.notes:
        blocks.append(Bullets(list(map(without_counts, notes))))
    if not questions:
        return Section("The data", blocks)

    data = subject.training.release.described
    rows = [
        (
            q.name,
            whole.questionnaire.titles[q.name],
            _KINDS[q.kind],
            _typical(q, codes, data.people),
            _missing(codes, data.people),
        )
        for q, codes in zip(questions, data.answers.codes.T, strict=True)
    ]
    columns = (
        Field("predictor"),
        Field("label", "Predictor"),
        Field("type", "Type"),
        Field("answers", "Answers"),
        Field("missing", "Missing", "s"),
    )
    caption = (
        "Shares are of those who answered. A missing answer does not drop its row: the model "
        "works from the answers that were given."
    )
    if len(data) < len(whole):
        caption += f" The table describes a random sample of {len(data):,} rows."
    blocks.append(
        Table("predictors", "Answers and missing values", columns, rows, caption, limit=40)
    )
    return Section("The data", blocks)


def _typical(question: Question, codes: Array, people: Array) -> str:
    codes, people = codes[~np.isnan(codes)], people[~np.isnan(codes)]
    if not enough_people(people):
        return f"{FEW} people answered"
    if not question.levels:
        sd = float(codes.std())
        mean = signed(coarsen(float(codes.mean()), sd), ",.10g")
        return f"mean {mean}, standard deviation {coarsen(sd, sd):,.10g}"
    groups = group_answers(question, codes, people)
    shares = np.bincount(groups.of_row) / len(codes)
    if len(shares) == 1:
        return "not shown: nearly everyone gave the same answer"
    commonest = np.sort(np.argsort(-shares, kind="stable")[:_SHOWN_LEVELS])
    shown = [f"{groups.names[group]} {_share(shares[group], '.0%')}" for group in commonest]
    more = len(shares) - len(shown)
    return ", ".join(shown) + (f", and {more} more" if more else "")


def _missing(codes: Array, people: Array) -> str:
    missing = np.isnan(codes)
    if not missing.any():
        return "none"
    if not enough_people(people[missing]):
        return f"{FEW} people"
    return _share(missing.mean(), ".1%") if enough_people(people[~missing]) else "nearly all"


def _share(share: float, style: str) -> str:
    text = format(share, style)
    return text if float(text[:-1]) else f"< {text[:-2]}1%"
