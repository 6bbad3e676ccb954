"""`poissa models`, `promote` and `rollback`."""

from typing import Annotated

import typer
from rich.table import Column, Table

from poissa.cli.console import AsJson, print_json, results, say, warn
from poissa.registry import DEFAULT_NAME, Promotion, Registry

Name = Annotated[str, typer.Option("--name", help="The model's name in the registry.")]


def models(name: Name = DEFAULT_NAME, as_json: AsJson = False) -> None:
    """List the registered versions and their aliases."""
    registry = Registry()
    versions = registry.versions(name)
    if as_json:
        print_json({"name": name, "versions": versions})
        return
    if not versions:
        say(
            f"No versions of {name} at {registry.location}. `poissa train` makes the first; "
            "for another model, give its --name."
        )
        return
    numbers = [Column(header, justify="right") for header in ("CV MLPD", "rows")]
    model = Column("model", overflow="fold")
    table = Table("version", "alias", model, *numbers, "created (UTC)", box=None, pad_edge=False)
    for info in versions:
        table.add_row(
            str(info.version),
            ", ".join(info.aliases),
            info.model + f", updated from {info.parent}" * bool(info.parent),
            "" if info.cv_mlpd is None else f"{info.cv_mlpd:.3f}",
            "" if info.rows is None else f"{info.rows:,}",
            f"{info.created:%Y-%m-%d %H:%M}",
        )
    results.print(table)


def promote(
    version: Annotated[
        int, typer.Argument(min=1, max=999_999_999, help="Its number in `poissa models`.")
    ],
    name: Name = DEFAULT_NAME,
    force: Annotated[
        bool, typer.Option("--force", help="Even if it would break the champion's callers.")
    ] = False,
) -> None:
    """Make a version the champion, which servers and `predict` then use."""
    _report(Registry().promote(version, name=name, force=force))


def rollback(name: Name = DEFAULT_NAME) -> None:
    """Go back to the previous champion. Repeat to go further back."""
    _report(Registry().rollback(name=name))


def _report(change: Promotion) -> None:
    for cause in change.breaking_changes:
        warn(f"callers may break: {cause}")
    if change.previous == change.version:
        say(f"Version {change.version} of {change.name} is already the champion.")
    else:
        before = f" (was {change.previous})" if change.previous else ""
        say(f"Version {change.version} of {change.name} is now the champion{before}.")
