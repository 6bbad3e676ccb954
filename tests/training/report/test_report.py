import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from poissa.training import Study, train
from poissa.training.report import write_report
from poissa.training.selection.leaderboard import Standing

MARKUP = '=<script>alert("$x$")</script>/../&\x07'
LABEL = "Does pain <img src=x> hinder you?"
LEVEL = "=1+1<img src=x>"


class Page(HTMLParser):
    def __init__(self, training, folder):
        super().__init__()
        self.folder, self.tags, self.text = folder, set(), ""
        self.source = write_report(training, folder).read_text(encoding="utf-8")
        self.feed(self.source)
        for figure in folder.glob("figures/*"):
            ElementTree.parse(figure)
        assert not re.search(r"\b(nan|inf|None)\b", self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data

    def table(self, name):
        return pd.read_csv(self.folder / "tables" / f"{name}.csv")


def trained(frame, *models, **settings):
    settings = {"validation": {"folds": 2}} | settings
    study = Study(response="absence_days", id="employee_id", models=models, **settings)
    return train(frame, study, workers=1)


@pytest.fixture(scope="module")
def training(cohort):
    frame = cohort[["employee_id", "absence_days", "age", "sex", "pain_impairment"]].copy()
    frame[MARKUP] = cohort.deps_score
    frame["Pain impairment"] = np.where(cohort.musculoskeletal == "yes", LEVEL, "no")
    frame.loc[0, ["absence_days", "age"]] = 347, 97.125
    frame.loc[1:3, "absence_days"] = np.nan
    frame.loc[5:8, "sex"] = "RARE-ANSWER"
    models = "ordinal/none", "negbin/linear", "hurdle-negbin/linear"
    columns = {"pain_impairment": {"label": LABEL}}
    return trained(frame, *models, columns=columns, validation={"folds": 2, "stack": True})


@pytest.fixture(scope="module")
def page(training, tmp_path_factory):
    failed = Standing("zinb/linear", "failed: it did not <b>converge</b>")
    board = (*training.leaderboard, failed)
    return Page(replace(training, leaderboard=board), tmp_path_factory.mktemp("report"))


def test_the_figures_are_those_of_the_training(training, page):
    validation, mlpd = training.model.validation, page.table("scores").iloc[0]
    assert mlpd.model == pytest.approx(validation.cv_mlpd)
    assert mlpd.baseline == pytest.approx(validation.baseline_mlpd)
    assert f"{-validation.cv_mlpd:.3f}" in page.text
    assert page.table("observed-over-expected").observed[0] == training.release.learned.y.sum()
    means = [each.mean for each in training.model.comparisons]
    assert page.table("comparisons").per_unit.tolist() == pytest.approx(means)
    assert "zinb/linear failed: it did not <b>converge</b>" in page.text


def test_it_opens_for_a_medical_director_and_ends_with_an_appendix(training, page):
    body, appendix = page.text.split("Appendix, for statisticians")
    brief = body.split("In brief")[-1].split("Whom to invite")[0]
    for said in ("What is forecast", "For whom", "AUC for 10 or more days", "Where it fails"):
        assert said in brief
    assert (training.data.y >= 30).sum() < 10 and "check the forecasts of 30 or more days" in brief
    assert "MLPD" not in brief and "Fitted parameters" in appendix
    surest = training.explanation.variables.selected[0].comparison
    size = abs(surest.mean) * surest.typical_change * (100 if surest.outcome == "any" else 1)
    assert f"→ {size:.1f} " in brief and LABEL in brief
    assert f"{(training.release.learned.y >= 10).sum()} had 10 or more days" in body
    assert "had 30" not in body
    # 400 rows in the table, less those used, would give the three that were left out.
    assert page.table("participant-flow").rows.tolist() == ["fewer than 10", "20", "377", "377"]


def test_names_stay_text_and_nothing_is_fetched(page):
    assert MARKUP[:-1] in page.text and LEVEL in page.text
    assert not page.tags & {"script", "img", "link", "iframe", "image"}
    assert not re.search(r'href="[^#]|url\(|@import', page.source)
    files = [str(file.relative_to(page.folder)) for file in page.folder.glob("*/*")]
    assert all(re.fullmatch(r"(figures|tables)/[a-z0-9-]+\.(svg|csv)", name) for name in files)
    assert "figures/curve-pain-impairment-2.svg" in files
    for table in page.folder.glob("tables/*"):
        assert not re.search(r'(^|,)"?=', table.read_text(encoding="utf-8-sig"), re.MULTILINE)


def test_nothing_describes_fewer_than_ten_people(page):
    tables = "".join(file.read_text(encoding="utf-8") for file in page.folder.glob("tables/*"))
    assert not re.search(
        r"RARE-ANSWER|S000|97\.125|(?<![\d.])347(\.0)?(?![\d.])", page.text + tables
    )
    assert "Left out some rows" in page.text
    assert (page.table("days").observed * 377).round().min() >= 10
    assert page.table("calibration").rows.min() >= 10
    assert page.table("by-sex").people.min() >= 10 and page.table("by-sex").people.sum() == 377
    for _, curve in page.table("decision-curves").query("group == 'all'").groupby("days"):
        steps = -np.diff([377, *(curve.flagged * 377).round(), 0])
        assert ((steps == 0) | (steps >= 10)).all()


def test_both_stages_of_the_thesis(cohort, tmp_path):
    columns = {"sex": {"group": "individual"}, "pain_impairment": {"group": "symptoms"}}
    models = "poisson/linear", "hurdle-negbin/linear"
    training = trained(
        cohort, *models, preset="thesis", columns=columns, predictors=(*columns, "bmi")
    )
    page, name = Page(training, tmp_path), training.explanation.model.name
    loo = {each.name: each.cv_mlpd for each in training.loo_leaderboard}
    refitted = {each.name: each.cv_mlpd for each in training.leaderboard}
    grid = page.table("loo-grid").set_index("family")
    assert grid.shape == (2, 4)
    assert grid.loc["poisson", "mlpd individual + symptoms"] == pytest.approx(
        loo["poisson/linear [individual + symptoms]"]
    )
    assert page.table("loo-and-refitted").mlpd.tolist() == pytest.approx(
        [loo[name], refitted[name]]
    )
    costs = [board[name] - board[f"{name}, pruned"] for board in (refitted, loo)]
    assert page.table("pruning").cost.tolist() == pytest.approx(costs)
    selected = page.table("selection").joint_rule == "yes"
    assert selected.sum() == len(training.explanation.variables.selected) > 0
    assert (tmp_path / "figures/pruned-comparisons.svg").exists()


def test_few_people_and_no_predictors(cohort, tmp_path):
    page = Page(trained(cohort.head(24), "negbin/none", predictors=()), tmp_path)
    assert "uses no predictors" in page.text
    assert page.text.rsplit("In brief", 1)[1].strip().startswith("The model did not learn")
    assert page.table("thresholds").auc[1:].isna().all()


def test_any_absence_with_many_predictors_and_levels_and_a_leak(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((400, 45))).add_prefix("item ")
    frame = frame.assign(employee_id=range(400), absence_days=rng.poisson(1, 400))
    frame["team"], frame["pay"] = [f"team {at % 20}" for at in range(400)], frame.absence_days * 80
    predictors = list(frame.columns.drop(["employee_id", "absence_days"]))
    page = Page(trained(frame, "bernoulli/linear", predictors=predictors), tmp_path)
    assert "pay is a likely leak" in page.text and "Total days" not in page.text
    assert len(page.table("predictors")) == page.table("curves").predictor.nunique() == 47
    assert "largest are drawn" in page.text
