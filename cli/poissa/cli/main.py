"""The `poissa` program: its commands, and how each kind of failure ends."""

import atexit
import gc
import io
import os
import signal
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from poissa.cli.check import check
from poissa.cli.cluster import cluster
from poissa.cli.console import say
from poissa.cli.demo import demo
from poissa.cli.evaluate import evaluate
from poissa.cli.explain import explain
from poissa.cli.glm import glm
from poissa.cli.init import init
from poissa.cli.predict import predict
from poissa.cli.prepare import prepare
from poissa.cli.serve import serve
from poissa.cli.train import train
from poissa.cli.update import update
from poissa.cli.versions import models, promote, rollback
from poissa.errors import PoissaError

# In the order of `poissa --help`, which is that of the year's work.
COMMANDS = (
    demo,
    prepare,
    check,
    init,
    train,
    predict,
    explain,
    evaluate,
    update,
    models,
    promote,
    rollback,
    serve,
    glm,
    cluster,
)


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        with _plain_failures():
            return super().invoke(ctx)


app = typer.Typer(
    cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)
for command in COMMANDS:
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"poissa {version('poissa')}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Forecast sickness absence from absence registers and health questionnaires."""
    if context.invoked_subcommand != "serve":
        # Full collections among the libraries' objects took a quarter of a small run's time.
        young, middle, old = gc.get_threshold()
        gc.set_threshold(young, middle, 100 * old)
        context.call_on_close(lambda: gc.set_threshold(young, middle, old))
        atexit.register(gc.freeze)


def main(arguments: Sequence[str] | None = None) -> None:
    # MLflow logs tracebacks for failures that are reported here in one line.
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "CRITICAL")
    # Windows gives a redirected stream a code page that lacks "≥", and most people's names.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Left to itself, SIGTERM would skip the clean-up of half-written files.
    before = signal.signal(signal.SIGTERM, _terminate)
    try:
        app(arguments, prog_name="poissa")
    finally:
        signal.signal(signal.SIGTERM, before)


class _Terminated(KeyboardInterrupt):
    pass


def _terminate(*_: object) -> NoReturn:
    raise _Terminated


@contextmanager
def _plain_failures() -> Iterator[None]:
    try:
        yield
    except (typer.Exit, typer.Abort, typer.TyperException, BrokenPipeError):
        raise  # typer ends these itself
    except _Terminated:
        _fail("terminated", 128 + signal.SIGTERM)
    except KeyboardInterrupt:
        _fail("interrupted", 128 + signal.SIGINT)
    except PoissaError as error:
        _fail(str(error))
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else type(error).__name__
        _fail(f"{error.filename}: {cause}" if error.filename else cause)
    except MemoryError:
        _fail("out of memory")
    except Exception as error:
        # Its text could quote someone's answers; its type and place cannot.
        _fail(f"unexpected {type(error).__name__} at {_place(error)}; please report this bug", 70)


def _place(error: Exception) -> str:
    """The innermost calls in poissa's own code."""
    frames = [
        f"{frame.f_globals['__name__']}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith("poissa.")
    ]
    return " < ".join(reversed(frames[-3:]))


def _fail(message: str, code: int = 1) -> NoReturn:
    say(f"error: {message}", "red")
    sys.exit(code)
