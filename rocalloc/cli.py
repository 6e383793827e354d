"""The command line: registers the commands, and turns errors into messages and exit statuses."""

import io
import sys
from typing import Annotated

import typer

from ._version import __version__
from .commands import bench, build, config, doctor, fail, run, stress
from .errors import Error, InputError, UnavailableError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(run.run)
app.command()(bench.bench)
app.command()(build.build)
app.command()(config.config)
app.command()(stress.stress)
app.command()(doctor.doctor)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"rocalloc {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """A fast malloc for GPU kernels, on a heap that grows while they run."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the locale cannot spell
    as_json = "--json" in sys.argv[1:]
    try:
        # For JSON, typer has to raise its usage errors instead of printing them.
        status = app(prog_name="rocalloc", standalone_mode=not as_json)
    except Error as error:
        fail(error, as_json)
    except OSError as error:  # such as a full disk
        fail(UnavailableError(error), as_json)
    except Exception as error:
        # Their class is click's or typer's own, depending on typer's version.
        if hasattr(error, "format_message"):
            fail(InputError(error.format_message()), as_json)
        raise
    sys.exit(status)
