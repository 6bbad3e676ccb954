"""The how-to pages on curves, spread and heavy tails do what they say."""

import pytest

from tests.how_to import run_how_to


@pytest.mark.parametrize(
    ("page", "chosen", "registered"),
    [
        ("splines.md", ("gaussian/spline", "gaussian/polynomial"), False),
        ("varying-spread.md", ("negbin-varying/linear",), True),
        ("heavy-tails.md", ("student-t/linear",), False),
    ],
)
def test_page_runs_and_the_true_model_wins(page, chosen, registered, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    (output,) = run_how_to(page)
    assert output.split("Chosen: ")[1].startswith(chosen)
    assert ("Registered" in output) == registered
    (report,) = tmp_path.rglob("report.html")
    assert "Fitted parameters" in report.read_text(encoding="utf-8")
