"""The `trialwright` command."""

import argparse
import atexit
import errno
import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from trialwright import __version__
from trialwright.errors import InputError
from trialwright.output.text import printable

# Each command is a module here with `add_arguments(parser)` and `run(arguments) -> int`.
# Only the chosen one is imported, and it imports nothing heavy until `run`.
COMMANDS = {
    "fit": "fit a model to a trial's scores",
    "analyze": "estimate and test a trial's treatment effect, check a model of it, and write the report",
    "mmrm": "the mixed model for repeated measures that an analysis plan states",
    "sensitivity": "the treatment effect under each assumption about missing scores, and the tipping point",
    "power": "fit pilot data, then plan the next trial",
    "size": "the size of a trial, with no pilot: from a difference and an sd, or two rates",
    "convert": "print a NONMEM control stream's model as Python",
    "describe": "show what was understood of a data file",
    "rates": "compare rates whose denominators are random",
    "voi": "value of information, from any decision model's draws",
}


def main(words: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status: 2 for a user's mistake."""
    if words is None:  # the process is the command's own
        # The libraries make many objects as they load, and going through them for garbage takes a tenth of a run.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    words = sys.argv[1:] if words is None else list(words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser(prog="trialwright", description="Model-based clinical trials.")
    parser.add_argument("--version", action="version", version=f"trialwright {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if words[:1] == [name]:
            module = import_module(f"trialwright.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args(words)
    try:
        status = int(arguments.run(arguments))
        sys.stdout.flush()
        return status
    except InputError as error:
        print(f"trialwright: {printable(error)}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        _discard_output()
        return 1
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        print(f"trialwright: Cannot write the output: {error.strerror}.", file=sys.stderr)
        _discard_output()
        return 2
    except MemoryError:
        print("trialwright: There is not enough memory for this. Try fewer rows, subjects or draws.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _discard_output() -> None:
    """Python would try to write what is left as it exits, and fail aloud."""
    with suppress(OSError):  # it may be no real file
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
