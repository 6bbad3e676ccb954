"""The options that say how many to invite, and by what risk."""

from typing import Annotated

import typer

Invite = Annotated[
    str | None,
    typer.Option(metavar="8%|COUNT", help="Invite this many people, the highest risks first."),
]
InviteBy = Annotated[
    str | None,
    typer.Option(metavar="RISK", help="p_ge_30 by default; or p_ge_DAYS, p_any or mean_days."),
]
