import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from poissa.cli.predict import command, groups
from poissa.client import Client
from poissa.model.team import forecast_team
from poissa.model.team_sharing import Sharing
from poissa.registry import Registry
from poissa.training import fit
from tests.cli.test_main import run
from tests.server.harness import worker

MARKER = "MARKER-27182"


@pytest.fixture(scope="module")
def store(tmp_path_factory, model):
    uri = f"sqlite:///{tmp_path_factory.mktemp('store')}/mlflow.db"
    Registry(uri).register(model)
    return uri


@pytest.fixture
def server(model, tmp_path_factory):
    with worker(model, tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(params=["local", "server"])
def source(request):
    remote = request.param == "server"
    return ["--server", request.getfixturevalue("server").address] if remote else []


@pytest.fixture(autouse=True)
def table(cohort, store, tmp_path, monkeypatch):
    """In several chunks: ids with leading zeros, and one bad answer on line 7."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store)
    for name in ("_CHUNK_ROWS", "_WIDE_CHUNK_ROWS"):
        monkeypatch.setattr(command, name, 32)
    monkeypatch.setattr(groups, "_PASS_ROWS", 32)
    rows = cohort.head(90).assign(employee_id=[f"{number:04}" for number in range(90)])
    rows.loc[5, "sex"] = MARKER
    rows.to_csv("in.csv", index=False)
    return rows


def test_a_row_for_each_row_in_order(table, model, source, capsys):
    options = ["--effects", "--pmf", "--quantiles", "0.25, 0.975", "--thresholds", "5", "--json"]
    assert run("predict", "in.csv", "--out", "out.parquet", *options, *source) == 0
    expected = model.predict(table, effects=True, pmf=True, quantiles=(0.25, 0.975), thresholds=[5])
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), expected, rtol=0, atol=1e-9)
    out, err = capsys.readouterr()
    summary = json.loads(out)
    assert (summary["version"], summary["rows"], summary["refused"]) == (1, 90, 1)
    for said in ("not used: absence_days\n", "1 of 90 rows", "row 7, sex: not one", "associations"):
        assert said in err
    assert MARKER not in out + err


def test_rows_are_told_apart_by_another_id_or_by_their_number(table):
    table.rename(columns={"employee_id": "Badge"}).to_csv("in.csv", index=False)
    assert run("predict", "in.csv", "--out", "out.csv") == 0
    assert pd.read_csv("out.csv")["row"].tolist() == list(range(2, 92))
    assert run("predict", "in.csv", "--out", "out.csv", "--id", "badge") == 0
    assert pd.read_csv("out.csv", dtype=str)["Badge"].tolist() == table["employee_id"].tolist()


def test_groups_get_totals_and_small_ones_no_figures(table, model, source, capsys):
    teams = ["007"] * 10 + ["Mill", "office", "mill"] * 15 + ["twice"] * 14 + [None] * 12
    table = table.assign(team=teams + ["few"] * 9)
    table.loc[table["team"] == "twice", "employee_id"] = list("abcdefg") * 2
    table.loc[11, "sex"] = MARKER
    table.to_csv("in.csv", index=False)
    assert run("predict", "in.csv", "--by", "Team", "--out", "out.parquet", *source) == 0
    found = pd.read_parquet("out.parquet").set_index("Team")
    assert found.index.tolist() == ["007", "Mill", "office", "twice", "", "few"]
    for label, members in (("Mill", 30), ("office", 14)):
        rows = table[table["team"].str.lower() == label.lower()]
        team = forecast_team(model, model.reader.read_table(rows))
        assert found.loc[label].to_dict() == {
            "members": members,
            "refused_members": len(rows) - members,
            "mean_days": pytest.approx(model.predict(rows)["mean_days"].sum()),
            "sd_days": team.sd_days,
            **dict(zip(["q5", "q50", "q95"], team.quantiles.values(), strict=True)),
            "expected_any": team.expected_any,
            "expected_ge_10": team.expected_at_least[10],
            "expected_ge_30": team.expected_at_least[30],
            "error": "",
        }
    causes = {"007": "at least 10", "twice": "same id twice", "": "no Team", "few": "at least 10"}
    for label, cause in causes.items():
        assert cause in found.loc[label, "error"]
        assert found.loc[label].drop("error").isna().all()
    err = capsys.readouterr().err
    assert "4 of 6 groups" in err
    assert "leave out 1 row with" in err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--out", "./in.csv"], "would overwrite"),
        (["--out", "link.csv"], "would overwrite"),
        (["--out", "out.pdf"], "cannot write this extension"),
        (["--by", "team"], "no column named team"),
        (["--by", "sex", "--effects"], "leave them out with --by"),
        (["--by", "sex", "--invite", "8%"], "leave them out with --by"),
        (["--invite", "0.08"], "a percentage such as 8%"),
        (["--invite", "8%", "--invite-by", "p_ge_400"], "p_ge_1 to p_ge_366"),
        (["--invite-by", "p_any"], "how many to invite"),
        (["--report", "page"], "give --by"),
        (["--by", "sex", "--report", "in.csv"], "this is a file"),
        (["--by", "sex", "--cost-per-day", "nan"], "above 0"),
        (["--quantiles", "90"], "fractions"),
        (["--thresholds", "1.5"], "days such as"),
        (["--model", "models:/sickness-absence/2"], "no sickness-absence version 2"),
        (["--model", "models:/a@b", "--server", "127.0.0.1:1"], "takes no alias"),
        (["--plaintext"], "for --server"),
    ],
)
def test_a_wrong_command_changes_nothing(options, cause, tmp_path, capsys):
    os.link("in.csv", "link.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert run("predict", "in.csv", "--out", "out.csv", *options) == 1
    assert cause in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_late_failure_leaves_the_earlier_output(tmp_path, capsys):
    with (tmp_path / "in.csv").open("a") as file:
        file.write("Total" + "," * 24 + "\n")
    (tmp_path / "out.csv").write_text("earlier")
    assert run("predict", "in.csv", "--out", "out.csv") == 1
    assert "totals row" in capsys.readouterr().err
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2


def test_one_file_never_mixes_versions(server, model, tmp_path, monkeypatch, capsys):
    def predict_then_swap(*arguments, **options):
        table = predict(*arguments, **options)
        server.swap(2, model)
        return table

    predict = Client.predict
    monkeypatch.setattr(Client, "predict", predict_then_swap)
    assert run("predict", "in.csv", "--out", "out.csv", "--server", server.address) == 1
    assert "from version 1 to 2" in capsys.readouterr().err
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize("options", [[], ["--by", "sex"]])
def test_a_servers_model_is_named_and_its_version_pinned(model, tmp_path, capsys, options):
    def ask(name):
        flags = ["--server", server.address, "--model", name, "--json", *options]
        assert run("predict", "in.csv", "--out", "out.csv", *flags) == 0
        printed = json.loads(capsys.readouterr().out)
        return printed["name"], printed["version"]

    with worker(model, tmp_path, ["models:/harbour@champion", "models:/mill@champion"]) as server:
        server.registered["mill", 7] = model
        assert ask("harbour") == ("harbour", 1)
        assert ask("models:/mill/7") == ("mill", 7)


def test_asking_a_server_imports_no_model_code(server):
    program = [sys.executable, "-X", "importtime", "-m", "poissa", "predict", "in.csv"]
    options = ["--out", "out.csv", "--server", server.address]
    done = subprocess.run(program + options, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "poissa.client" in imported
    assert not imported & {"mlflow", "scipy", "poissa.model", "poissa.training", "poissa.server"}


def test_a_group_column_named_like_a_figure_gets_a_suffix(table, capsys):
    table.assign(members="north").to_csv("in.csv", index=False)
    assert run("predict", "in.csv", "--out", "out.csv", "--by", "members") == 0
    assert pd.read_csv("out.csv").loc[0, ["members_id", "members"]].tolist() == ["north", 89]
    assert "Wrote 1 group to" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "risk", "places"),
    [(["8%"], "p_ge_30", 7), (["12", "--invite-by", "p_ge_5", "--pmf"], "p_ge_5", 12)],
)
def test_the_highest_risks_of_all_chunks_are_invited(options, risk, places, source, capsys):
    assert run("predict", "in.csv", "--out", "out.csv", "--invite", *options, *source) == 0
    found = pd.read_csv("out.csv")
    assert found["invite"].dtype == bool
    assert set(found.index[found["invite"]]) == set(found[risk].nlargest(places).index)
    assert ("pmf_0" in found) == ("--pmf" in options)
    assert "1 of 90 rows has no forecast" in capsys.readouterr().err


def test_a_team_column_that_is_read_is_not_called_unused(table, model, tmp_path_factory, capsys):
    sharing = replace(model, sharing=Sharing(team_column="team"))
    Registry().register(sharing, name="teams")
    table.assign(team=["a", "b"] * 45, site="x").to_csv("in.csv", index=False)
    with worker(sharing, tmp_path_factory.mktemp("server")) as server:
        for source in ["--model", "models:/teams/1"], ["--server", server.address]:
            assert run("predict", "in.csv", "--by", "site", "--out", "out.csv", *source) == 0
            assert "not used: absence_days\n" in capsys.readouterr().err


def test_the_table_beside_the_employers_page_has_the_same_pooled_units(table, capsys):
    table.assign(unit=["mill"] * 60 + ["shop"] * 27 + ["board"] * 3).to_csv("in.csv", index=False)
    options = ["--by", "unit", "--cost-per-day", "250", "--out", "out.csv"]
    assert run("predict", "in.csv", *options, "--report", "page") == 0
    found = pd.read_csv("out.csv")
    assert found["unit"].tolist() == ["mill", "shop and smaller units"]
    assert found["members"].tolist() == [59, 30]
    page = Path("page/units.html").read_text(encoding="utf-8")
    assert "unusable answer: 1 of 90" in page and "sex: not one of its levels" in page
    assert MARKER not in page and "--working-days" in capsys.readouterr().err
    assert run("predict", "in.csv", *options) == 0
    assert pd.read_csv("out.csv")["mean_cost"][0] == pytest.approx(250 * found["mean_days"][0])


def test_the_nurses_page_is_private_and_the_only_thing_written(table, tmp_path, capsys):
    assert run("explain", "in.csv", "--person", "0042", "--out", "page.html") == 0
    assert {path.name for path in tmp_path.iterdir()} == {"in.csv", "page.html"}
    assert Path("page.html").stat().st_mode & 0o077 == 0
    assert "Person 0042" in Path("page.html").read_text(encoding="utf-8")
    for person, out, cause in [
        ("0005", "other.html", "row 7, sex: not one of"),
        ("4242", "other.html", "no row has this person's id"),
        ("0042", "in.csv", "must end in .html"),
    ]:
        assert run("explain", "in.csv", "--person", person, "--out", out) == 1
        said = "".join(capsys.readouterr())
        assert cause in said and person not in said and MARKER not in said
    assert not Path("other.html").exists()


def test_a_model_without_days_has_no_cost(cohort, store, capsys):
    model = fit(cohort, response="absence_days", id="employee_id", model="bernoulli/linear")
    Registry(store).register(model, name="chance")
    options = ["--model", "models:/chance/1", "--by", "sex", "--cost-per-day", "350"]
    assert run("predict", "in.csv", *options, "--out", "out.csv") == 1
    assert "no days to cost" in capsys.readouterr().err
