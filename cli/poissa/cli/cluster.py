"""`poissa cluster`: groups that nobody recorded, written to the analyst's own folder."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import box
from rich.table import Column, Table

from poissa.cli.console import AsJson, print_json, results, say
from poissa.cli.file_options import Decimal, Encoding, HeaderRow, Separator, Sheet
from poissa.cli.study_options import (
    Data,
    Exposure,
    Id,
    Predictors,
    Response,
    StudyFile,
    file_settings,
    read_study_table,
    split_names,
)
from poissa.errors import FitError, InputError

if TYPE_CHECKING:
    from poissa.training.dirichlet.clustering import Clustering

_FILES = ("labels.csv", "pairwise.csv", "coefficients.csv", "confidence.png")


def cluster(
    data: Data,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="A new or empty folder for results.")],
    response: Response = None,
    exposure: Exposure = None,
    predictors: Predictors = None,
    id_column: Id = None,
    study_file: StudyFile = None,
    as_json: AsJson = False,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    header_row: HeaderRow = None,
    sheet: Sheet = None,
) -> None:
    """Find groups of rows that share a Poisson regression. Nothing is registered."""
    from poissa.training import read_study
    from poissa.training.dirichlet import clustering

    study = read_study(
        study_file,
        response=response,
        exposure=exposure,
        predictors=split_names(predictors),
        id=id_column,
        file=file_settings(encoding, separator, decimal, header_row, sheet),
    )
    if out.is_file():
        raise InputError(f"{out}: is a file; --out names a folder")
    if taken := [name for name in _FILES if (out / name).exists()]:
        raise InputError(f"{out / taken[0]}: already exists; remove it or choose another folder")
    frame = read_study_table(data, study)
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    found = clustering.cluster(frame, study)
    for note in found.notes:
        say(note)
    _write(found, out)
    sizes = found.labels["cluster"].value_counts().sort_index().tolist()
    if as_json:
        print_json(
            {
                "rows": len(found.labels),
                "mixed": not found.problem,
                "cluster_sizes": sizes,
                **found.figures,
                "parametric": found.parametric.to_dict("records"),
                "files": [out / name for name in _FILES],
            }
        )
    else:
        _print(found, sizes)
        say(f"Wrote {', '.join(_FILES)} to {out}. They describe individuals: keep them private.")
    if found.problem:
        raise FitError(found.problem)


def _write(found: "Clustering", out: Path) -> None:
    import pandas as pd

    from poissa.tables import write_table
    from poissa.training.report.confidence_plot import confidence_plot

    labels, pairwise, coefficients, plot = (out / name for name in _FILES)
    # The mark stays with the labels when the message has scrolled away.
    write_table(found.labels.assign(warning="not mixed") if found.problem else found.labels, labels)
    write_table(found.pairwise.round(4).reset_index(), pairwise)
    fits = [found.coefficients.astype({"cluster": str}), found.parametric.assign(cluster="all")]
    write_table(pd.concat(fits), coefficients)
    plot.touch(mode=0o600)
    plot.write_bytes(confidence_plot(found))


def _print(found: "Clustering", sizes: list[int]) -> None:
    figures = found.figures
    results.print(f"Rows in each cluster: {', '.join(map(str, sizes))}")
    results.print(
        f"Classes: {figures['classes']:.1f} (95% interval {figures['classes_low95']:.0f} to "
        f"{figures['classes_high95']:.0f}). Mass: {figures['mass']:.2f}."
    )
    results.print(
        f"Largest R-hat: {figures['r_hat']:.2f}. "
        f"Fewest effective draws: {figures['effective_draws']:,.0f}."
    )
    numbers = [Column(header, justify="right") for header in ("log rate", "sd", "2.5%", "97.5%")]
    table = Table("term", *numbers, title="One regression for all rows", box=box.SIMPLE)
    for term, *values in found.parametric.itertuples(index=False):
        table.add_row(term, *(f"{value:.4g}" for value in values))
    results.print(table)
