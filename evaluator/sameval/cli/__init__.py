"""The command line: it parses, calls the library and prints."""

import os
import sys

from sameval.cli import evaluating, machine, segmenting
from sameval.cli.app import HelpfulCommand, app
from sameval_models.errors import SamevalError, printable

for command in (
    evaluating.run,
    evaluating.score,
    evaluating.report,
    evaluating.show,
    segmenting.generate,
    segmenting.segment,
    segmenting.fit,
    segmenting.detect,
    machine.export,
    machine.models,
    machine.bench,
    machine.doctor,
):
    app.command(cls=HelpfulCommand)(command)


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="sameval")
    except (SamevalError, OSError) as error:
        _leave(f"Error: {error}", 1)
    except MemoryError:
        _leave("Error: out of memory.", 1)
    except SystemExit as stop:
        if stop.code == 130:
            _leave("Interrupted. The same command goes on from here.", 130)
        raise


def _leave(message: str, status: int) -> None:
    """Exit without waiting for a thread that is halfway through an image. Files are whole."""
    sys.stdout.flush()
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr, flush=True)
    os._exit(status)
