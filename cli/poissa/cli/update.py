"""`poissa update`: a registered model moved to a new employer or a new year."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from poissa.cli.console import AsJson, results, say, say_how_read
from poissa.cli.file_options import Decimal, Encoding, HeaderRow, Separator, Sheet
from poissa.registry import DEFAULT_NAME, Registry, RunRecord

if TYPE_CHECKING:
    from poissa.training import Update


def update(
    data: Annotated[Path, typer.Argument(help="New rows, with answers and observed days.")],
    model: Annotated[
        str | None, typer.Option(metavar="URI", help="The model to start from (the champion).")
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", help="The name to register under (the model's own).")
    ] = None,
    promote: Annotated[bool, typer.Option("--promote", help="Make it the champion.")] = False,
    id_column: Annotated[
        str | None,
        typer.Option("--id", metavar="COL", help="Each row's person, if not as in training."),
    ] = None,
    as_json: AsJson = False,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    header_row: HeaderRow = None,
    sheet: Sheet = None,
) -> None:
    """Move a model to a new employer or year, from 50 people or more, and register it."""
    from poissa import training
    from poissa.cli.registering import Destination, kept_result, print_registration
    from poissa.tables import ReadOptions, read_table
    from poissa.training.report.update_page import summary_sentences, write_update

    registry, options = Registry(), ReadOptions(encoding, separator, decimal, header_row, sheet)
    # A name that has versions goes on from its own champion, and not from another employer's.
    source = name if name and not model and registry.versions(name) else DEFAULT_NAME
    parent, version = registry.load(model or f"models:/{source}@champion")
    name = name or version.name
    ids = filter(None, [id_column or parent.questionnaire.id_column])
    frame = read_table(data, text_columns=list(ids), options=options)
    say_how_read(frame)
    kept = kept_result(frame, name, version.uri, parent.digest, id_column)
    destination = Destination(registry, name, promote, kept=kept)
    if destination.resume(as_json):
        return
    registry.prepare(name)
    say(f"Updating {version}. Response: {parent.questionnaire.response.name}.")
    updated = training.update(parent, frame, id_column=id_column, uri=version.uri)
    for note in updated.data.notes:
        say(note)
    figures = _figures(updated)
    summary = _identity(updated) | figures
    with TemporaryDirectory() as folder:
        write_update(updated, Path(folder))
        parameters = {"chosen": parent.name, "parent": version.uri, "rows": len(updated.data)}
        record = RunRecord(parameters, figures, updated.model.fingerprint, (), Path(folder))
        registered = destination.register(updated.model, record, summary)
    if not as_json:
        results.print("\n".join(summary_sentences(updated)), soft_wrap=True)
    print_registration(registered, summary, as_json)


def _identity(updated: "Update") -> dict[str, object]:
    return {
        "parent": updated.parent.uri,
        "rows": len(updated.data),
        "baseline": updated.validation.baseline,
        "learned": updated.validation.learned,
        "notes": updated.data.notes,
    }


def _figures(updated: "Update") -> dict[str, float]:
    validation, parent = updated.validation, updated.parent
    return {
        **{key: getattr(validation, key) for key in ("cv_mlpd", "baseline_mlpd", "gain_se")},
        "parent_mlpd": parent.mlpd,
        "parent_gain_se": parent.gain_se,
        **{key: getattr(updated, key) for key in ("observed_days", "parent_days", "updated_days")},
    }
