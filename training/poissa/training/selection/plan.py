"""All that `train` settles before its first fit: the data, the candidates and the folds."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.model.arrays import one_blas_thread
from poissa.training.data.dataset import Dataset
from poissa.training.data.design import Design
from poissa.training.data.encode import encoding_notes
from poissa.training.fitting.applicability import refuse_idle_settings
from poissa.training.fitting.spec import ModelSpec
from poissa.training.fitting.training_data import dataset_for
from poissa.training.release import Release
from poissa.training.selection import candidates
from poissa.training.selection.folds import Split, make_splits
from poissa.training.selection.question_costs import check_budget
from poissa.training.selection.stacking import MAX_MEMBERS
from poissa.training.study import Study, with_preset

_SAMPLE_ANSWERS = 6_000_000  # each fold and each worker holds a copy


@dataclass(frozen=True)
class Plan:
    study: Study  # with its preset applied
    data: Dataset  # all usable rows, with every note for the analyst
    release: Release
    design: Design  # of the rows that the release learns from
    specs: list[ModelSpec]
    baselines: list[ModelSpec]  # without predictors; gains are over the best of them
    sample: Dataset  # the rows that candidates are compared on: those, unless they are very many
    splits: list[Split]  # of the sample
    method: str  # the splits in words

    @property
    def max_members(self) -> int:
        """Of the chosen model. By default, candidates that the analyst names are not stacked."""
        study, stacked = self.study, self.study.validation.stack
        if stacked is None:
            stacked = not (study.models or study.prune or study.validation.method == "loo")
        return MAX_MEMBERS if stacked else 1

    def asking(self, questions: tuple[int, ...]) -> "Plan":
        """The same rows and splits, with only these questions."""
        release = self.release.asking(questions)
        return replace(
            self,
            data=self.data.asking(questions),
            release=release,
            design=release.design(self.study.fitting, self.study.seed),
            sample=self.sample.asking(questions),
        )


def make_plan(frame: pd.DataFrame, declared: Study) -> Plan:
    """InputError for anything in the table or the study that would stop training."""
    study = with_preset(declared)
    specs = candidates.named_specs(study)
    refuse_idle_settings(declared.fitting, specs)
    data = dataset_for(frame, study, specs)
    if study.max_questions is not None:
        if all(spec.structure == ("none",) for spec in specs):
            raise InputError("max_questions needs a candidate with predictors")
        check_budget(data, study.max_questions)
    if study.preset:
        specs = candidates.over_groups(specs, study, data.questionnaire)
    release = Release.of(data, study.seed)
    most = min(study.validation.max_rows, _SAMPLE_ANSWERS // max(data.answers.codes.shape[1], 1))
    sample = release.learned.sample(most, np.random.default_rng(study.seed))
    splits, method = make_splits(sample, frame, study.validation, study.seed)
    design = release.design(study.fitting, study.seed)
    with one_blas_thread():
        data = replace(data, notes=data.notes + encoding_notes(data, design.encoding))
    baselines = candidates.baseline_specs(study, data.kind, specs)
    return Plan(study, data, release, design, specs, baselines, sample, splits, method)
