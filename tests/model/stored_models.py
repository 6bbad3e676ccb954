"""Records a small model of each family, fitted to simulated rows, unless it has one already."""

import gzip
from functools import partial
from pathlib import Path

from poissa.model import save_model
from poissa.model.families import FAMILIES
from poissa.model.kernels import KERNELS
from poissa.training import Study, fit, train
from poissa.training.simulate import simulate_cohort

FOLDER = Path(__file__).with_name("stored")
PREDICTORS = ("deps_score", "work_status", "sex")


def file_name(model_name):
    return model_name.replace("/", "_").replace(":", "_") + ".json.gz"


def record(name, model, records):
    file = FOLDER / file_name(name)
    save_model(model, file)
    file.write_bytes(gzip.compress(file.read_bytes(), mtime=0))
    forecasts = model.predict(records, effects=True).select_dtypes(float)
    forecasts.to_csv(file.with_suffix("").with_suffix(".csv"), index=False, float_format="%.9g")


def main():
    cohort = simulate_cohort(400, seed=11, missing=0.03)
    cohort = cohort.assign(years=0.5 + cohort.index % 3 / 4, team=cohort.index % 12)
    records = cohort[[*PREDICTORS, "years", "team"]].head(3).assign(deps_score=[2, None, 11])
    FOLDER.mkdir(exist_ok=True)
    records.to_csv(FOLDER / "records.csv", index=False)
    study = Study(response="absence_days", predictors=PREDICTORS)
    few_points = study.updated(fitting={"points": 4})
    names = [f"{family}/linear" for family in FAMILIES]
    names += [f"negbin/{kind}" for kind in (*KERNELS, "spline", "polynomial")]
    names.append("hazard/ranks+interactions")

    def fitted(name):
        has_points = any(kind in name for kind in (*KERNELS, "interactions"))
        return fit(cohort, model=name, study=few_points if has_points else study)

    makers = {name: partial(fitted, name) for name in names}
    makers |= {
        "dirichlet": lambda: fit(
            cohort, model="poisson/dp", study=study, fitting={"dp": {"components": 2}}
        ),
        "groups": lambda: fit(
            cohort, model="negbin/linear", study=study, random={"team": {"slopes": ["deps_score"]}}
        ),
        "trained": lambda: train(cohort, study.updated(exposure="years"), workers=1).model,
    }
    for name, make in makers.items():
        if not (FOLDER / file_name(name)).exists():
            record(name, make(), records)


if __name__ == "__main__":
    main()
