"""`poissa glm`: the classical maximum-likelihood table."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich import box
from rich.table import Column, Table

from poissa.cli.console import AsJson, print_json, results, say
from poissa.cli.file_options import Decimal, Encoding, HeaderRow, Separator, Sheet
from poissa.cli.study_options import (
    Data,
    Exclude,
    Exposure,
    Id,
    Predictors,
    Response,
    StudyFile,
    file_settings,
    read_study_table,
    say_roles,
    split_names,
)
from poissa.errors import InputError

if TYPE_CHECKING:
    from poissa.training.glm import GlmFit, GlmTable

_FILES = ("glm_models.csv", "glm_ratios.csv", "glm_ratios.svg")


def glm(
    data: Data,
    response: Response = None,
    predictors: Predictors = None,
    exclude: Exclude = None,
    exposure: Exposure = None,
    id_column: Id = None,
    study_file: StudyFile = None,
    family: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Repeat for more. By default poisson, negbin, hurdle-poisson, hurdle-negbin, "
            "zip and zinb; bernoulli is offered too.",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write the tables and a figure here.")
    ] = None,
    as_json: AsJson = False,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    header_row: HeaderRow = None,
    sheet: Sheet = None,
) -> None:
    """Fit the classical count regressions by maximum likelihood, and compare them by AIC."""
    from poissa.training import read_study
    from poissa.training.glm import COUNT_FAMILIES, fit_glms

    study = read_study(
        study_file,
        response=response,
        id=id_column,
        exposure=exposure,
        predictors=split_names(predictors),
        exclude=split_names(exclude),
        file=file_settings(encoding, separator, decimal, header_row, sheet),
    )
    if out and out.exists() and not out.is_dir():
        raise InputError(f"{out}: --out names a folder, and this is a file")
    if out and data.resolve() in [(out / name).resolve() for name in _FILES]:
        raise InputError(f"{data}: the results would overwrite it; choose another --out")
    frame = read_study_table(data, study)
    table = fit_glms(frame, study, families=family or COUNT_FAMILIES)
    say_roles(frame, study)
    for note in table.notes:
        say(note)
    if out:
        _write(table, out)
    if as_json:
        print_json(_as_json(table))
    else:
        _print(table)


def _write(table: "GlmTable", folder: Path) -> None:
    from poissa.tables import write_table
    from poissa.training.report.ratios import ratio_figure

    folder.mkdir(parents=True, exist_ok=True)
    models, ratios, figure = (folder / name for name in _FILES)
    write_table(table.summary(), models)
    if table.best and len(found := table.best.ratios()):
        write_table(found.assign(model=table.best.name), ratios)
        figure.write_text(ratio_figure(table.best), encoding="utf-8")
    else:
        # An earlier run's ratios would pass for this one's.
        ratios.unlink(missing_ok=True)
        figure.unlink(missing_ok=True)
    say(f"Wrote {', '.join(str(path) for path in (models, ratios, figure) if path.exists())}.")


def _as_json(table: "GlmTable") -> dict[str, Any]:
    def brief(fit: "GlmFit") -> dict[str, Any]:
        return {name: value for name, value in vars(fit).items() if name != "coefficients"}

    def full(fit: "GlmFit") -> dict[str, Any]:
        coefficients = [
            {
                "part": c.part,
                "term": c.term.label,
                "estimate": c.estimate,
                "se": c.se,
                "pooled_se": c.pooled_se,
                "robust_se": c.robust_se,
                "df": c.df,
            }
            for c in fit.shown
        ]
        return brief(fit) | {"coefficients": coefficients}

    best = table.best
    return vars(table) | {
        "models": [full(fit) for fit in table.models],
        "increments": [brief(fit) for fit in table.increments],
        "best": best and brief(best) | {"ratios": best.ratios().to_dict("records")},
    }


def _print(table: "GlmTable") -> None:
    results.print(
        f"{table.response}: {table.rows:,} rows used, {table.dropped_rows:,} dropped; "
        f"{len(table.predictors)} predictors"
    )
    models = _table("", "family", "parameters", "log-likelihood", "AIC")
    models.add_column("status")
    for fit in table.models:
        numbers = str(fit.parameters), _number(fit.loglik, ".2f"), _number(fit.aic, ".1f")
        models.add_row(fit.family, *numbers, fit.status, style="bold" * (fit is table.best))
    results.print(models)
    if table.increments:
        results.print(_increments(table))
    for fit in table.increments or table.models:
        for problem in fit.problems:
            results.print(f"{fit.name}: {problem.explanation}.", soft_wrap=True)
    if table.best is None:
        results.print("No model could be fitted.")
        return
    results.print(f"\nBest: {table.best.name}, AIC {table.best.aic:.1f} ({table.best.status})\n")
    for measure, ratios in table.best.ratios().groupby("measure", sort=False):
        shown = _table(str(measure).capitalize(), "term", "ratio", "68% interval", "95% interval")
        for row in ratios.to_dict("records"):
            ratio, *ends = (
                _number(row[name], "#.4g")
                for name in ("ratio", "low68", "high68", "low95", "high95")
            )
            intervals = [" to ".join(ends[:2]), " to ".join(ends[2:])] * (ratio != "-")
            clear = row["low95"] > 1 or row["high95"] < 1
            shown.add_row(row["term"], ratio, *intervals, style="bold" * clear)
        results.print(shown)
    results.print("Ratios of numbers are per unit. All are associations, not causes.")


def _increments(table: "GlmTable") -> Table:
    """A table of AIC as predictor groups are added, as in Kahilakoski (2011), Table 3."""
    sets = list(dict.fromkeys(fit.groups or () for fit in table.increments))
    headers = [f"+ {groups[-1]}" if groups else "none" for groups in sets]
    shown = _table("AIC as predictor groups are added", "family", *headers)
    shown.caption = "* not a regular fit" if any(fit.problems for fit in table.increments) else None
    for model in table.models:
        cells = [
            _number(fit.aic, ".1f") + ("*" if fit.problems else " ")
            for fit in table.increments
            if fit.family == model.family
        ]
        shown.add_row(model.family, *cells)
    return shown


def _table(title: str, label: str, *numbers: str) -> Table:
    columns = [Column(header, justify="right", overflow="fold") for header in numbers]
    return Table(
        Column(label, overflow="fold"), *columns, title=title, box=box.SIMPLE, pad_edge=False
    )


def _number(value: float, form: str) -> str:
    return "-" if math.isnan(value) else format(value, form)
