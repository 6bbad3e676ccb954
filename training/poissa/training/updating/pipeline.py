"""`update` moves a model to new rows, and validates the result on them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from poissa.errors import FitError, InputError, require_frame
from poissa.model import Model
from poissa.model.arrays import one_blas_thread
from poissa.model.model import require_model
from poissa.model.privacy import count_people
from poissa.model.summary import Parent, Validation
from poissa.model.team_sharing import Sharing
from poissa.training.analysis.comparisons import average_comparisons
from poissa.training.analysis.drift import drift_reference
from poissa.training.analysis.sharing import learn_sharing
from poissa.training.data.dataset import Dataset
from poissa.training.data.fingerprint import table_fingerprint
from poissa.training.release import Release
from poissa.training.selection.choice import HeldOut
from poissa.training.selection.folds import make_splits
from poissa.training.selection.paired import PairedComparer
from poissa.training.study import Study
from poissa.training.updating.baseline import best_baseline, held_out_scores
from poissa.training.updating.components import common_answers, moved_model
from poissa.training.updating.new_rows import read_new_rows, tables_learned

_SEED = 0
_MAX_ROWS = 30_000  # a larger table is sampled by person; it is better served by `train`


@dataclass(frozen=True)
class Update:
    """The updated model and the evidence for it. `data` and `held_out` hold people's rows."""

    model: Model
    data: Dataset  # every usable row; the release step sets a few aside
    held_out: tuple[HeldOut, ...]
    # The new rows' mean days, or their share with any absence if only that is forecast.
    observed_days: float
    parent_days: float  # as the parent forecast them
    updated_days: float  # as the update did, each row held out

    @property
    def validation(self) -> Validation:
        """The model's held-out scores on the new rows, and their baseline's."""
        assert self.model.validation is not None
        return self.model.validation

    @property
    def parent(self) -> Parent:
        """What the model started from, and its score on the new rows."""
        assert self.model.parent is not None
        return self.model.parent

    def __repr__(self) -> str:
        return f"Update({self.model!r}, rows={len(self.data)})"


def update(
    model: Model, frame: pd.DataFrame, *, id_column: str | None = None, uri: str = ""
) -> Update:
    """Move a model to a new employer or year: its level, and its shape and slopes if rows allow.

    Args:
        model: The parent, which is left as it is.
        frame: Rows that it has not learned from, with its predictors and its response. They must
            be of 50 people or more.
        id_column: The column that names the person. By default, the model's.
        uri: The parent's version in a registry, which the new model records.

    Example:
        >>> updated = update(model, simulate_cohort(60, seed=2)).model
        >>> updated.parent.digest == model.digest
        True
    """
    require_model(model)
    require_frame(frame)
    if not model.kind.served:
        raise InputError("an update is for a model of absence; this one has a continuous response")
    start, whole = read_new_rows(model, frame, id_column)
    release = Release.of(whole, _SEED)
    data = release.learned.sample(_MAX_ROWS, np.random.default_rng(_SEED))
    study = Study(
        response=data.questionnaire.response.name,
        random={grouping.name: grouping.settings for grouping in data.dependence.groupings},
    )
    splits, method = make_splits(data, frame, study.validation, _SEED)
    with one_blas_thread(), np.errstate(all="ignore"):
        moved = moved_model(start, data)
        models = tuple(moved_model(start, data.take(split.train)) for split in splits)
        scores, days, _ = held_out_scores(models, data, splits)
        before, parent_days, _ = held_out_scores((start,) * len(splits), data, splits)
        if not np.isfinite(scores).all():
            raise FitError("the updated model's forecasts are not finite")
        baseline = best_baseline(start, data, splits, _SEED)
        comparer = PairedComparer(data.people[np.concatenate([split.test for split in splits])])
        validation = Validation(
            f"{method} of the update",
            len(data),
            count_people(data.people),
            float(scores.mean()),
            float(baseline.log_density.mean()),
            comparer.compare(scores - baseline.log_density).se,
            baseline.model.name,
        )
        gain_se = comparer.compare(scores - before).se
        moved = replace(
            moved,
            baseline=baseline.model.components,
            validation=validation,
            parent=Parent(model.digest, uri, float(before.mean()), gain_se, tables_learned(model)),
            comparisons=average_comparisons(moved, common_answers(data), _SEED).summaries,
            estimates=(),  # they were the parent's
            drift=drift_reference(moved, release.described.answers, release.described.people),
            sharing=_newer(model.sharing, learn_sharing(moved, data, frame, study)),
            fingerprint=table_fingerprint(whole),
        )
    held_out = tuple(
        HeldOut(replace(data.take(split.test), people=data.people[split.test]), of_split, plain)
        for split, of_split, plain in zip(splits, models, baseline.held_out, strict=True)
    )
    means = (float(each.mean()) for each in (data.y, parent_days, days))
    return Update(release.blurred(moved), whole, held_out, *means)


def _newer(old: Sharing, new: Sharing) -> Sharing:
    """What teams and years share: by the new rows where they have several, and else as before."""
    teams, years = new if new.team_column else old, new if new.year_column else old
    return replace(teams, year_sd=years.year_sd, year_column=years.year_column)
