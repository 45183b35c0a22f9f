"""The command line. Each command is a module with a docstring, `add_arguments` and `run`.

Commands import PyTorch inside `run`, so that `--help` answers at once.
"""

import argparse
import logging
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from torchtex._version import VERSION

COMMANDS: tuple[str, ...] = (
    "demo",
    "paint",
    "fit",
    "segment",
    "boundaries",
    "features",
    "measure",
    "evaluate",
    "recipes",
)
_QUIET = logging.NullHandler()  # tifffile logs its own account of a damaged file, without the name


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def report(error: BaseException) -> None:
    """Print an error as one line."""
    named = isinstance(error, OSError) and error.filename is not None
    message = f"{error.filename}: {error.strerror}" if named else str(error)  # type: ignore[attr-defined]
    print("torchtex: error:", " ".join(message.splitlines()) or type(error).__name__, file=sys.stderr)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print("torchtex: warning:", message, file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="torchtex", description="Describe texture, and segment images by it.")
    parser.add_argument("--version", action="version", version=f"torchtex {VERSION}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f"{__name__}.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)
    logging.getLogger("tifffile").addHandler(_QUIET)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Image size")  # Pillow's, for pictures of half its limit
            warnings.showwarning = _show_warning
            return arguments.run(arguments) or 0
    except (ValueError, TypeError, OSError, RuntimeError, MemoryError) as error:
        report(error)
        return 1
    except KeyboardInterrupt:
        return 130
