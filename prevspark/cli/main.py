"""The `prevspark` command."""

import argparse
import atexit
import gc
import os
import re
import sys
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any, NoReturn

from prevspark.cli.commands import COMMANDS, SHARED_FLAGS
from prevspark.cli.flags import ENGINE
from prevspark.cli.options import Command, Option, read_options, switch
from prevspark.cli.terminal import warnings_as_notes
from prevspark.exceptions import PrevsparkError, called_from_command_line, suggestion
from prevspark.version import __version__

_OVERVIEW = """\
Measure a large collection from a judge or classifier and a few true labels.

With a judge's verdicts in the column `judge`, and some labels in `human`:
  prevspark estimate --input answers.csv --score judge --label human

With no labels yet, draw rows, fill in their column `label`, and estimate:
  prevspark sample --input answers.csv --score judge --size 300 --output audit.csv
  prevspark estimate --input answers.csv --score judge --audit audit.csv \\
    --label label
"""


def main(argv: Sequence[str] | None = None) -> None:
    """Returns on success and raises on failure, which is what a Databricks wheel task needs."""
    try:
        with called_from_command_line(), warnings_as_notes():
            _run(sys.argv[1:] if argv is None else argv)
    except PrevsparkError as error:
        if os.environ.get("PREVSPARK_DEBUG"):
            raise
        raise SystemExit(f"prevspark: error: {error}") from None
    except KeyboardInterrupt:
        raise SystemExit("prevspark: interrupted. No table was left half written.") from None


def _run(argv: Sequence[str]) -> None:
    known = all_commands()
    parser = _parser(known)
    flags, unknown = parser.parse_known_args(_with_negative_values(argv))
    if flags.command is None:
        parser.print_help()
        raise SystemExit(2)
    command = known[flags.command]
    if unknown:
        names = [f"--{option.name}" for option in command.options]
        hint = suggestion(unknown[0].partition("=")[0], names)
        raise PrevsparkError(f"{command.name} does not take {' '.join(unknown)!r}.{hint}")
    atexit.register(_skip_last_collection)
    values = read_options(command, vars(flags), known)
    try:
        from prevspark.engine.failures import plain_errors
        from prevspark.engine.session import stopping_sail
    except ImportError as error:
        raise PrevsparkError(
            f"{error.name} is not installed. Install prevspark with its extra `spark` or `local`."
        ) from error
    from prevspark.cli.start import start_spark

    with stopping_sail(), plain_errors():
        if command.name == "demo":
            import_module("prevspark.cli.demo").run_demo(values)
        else:
            spark = start_spark(values)
            getattr(import_module("prevspark.cli.runs"), command.name)(spark, values)


def _skip_last_collection() -> None:
    """It would take a fifth of a second. PyTorch, though, would list what is left as leaks."""
    if "torch" not in sys.modules:
        gc.freeze()


def _with_negative_values(argv: Sequence[str]) -> list[str]:
    """argparse would take the list in `--score-classes -1,0,1` for another flag."""
    joined: list[str] = []
    for word in argv:
        if joined and re.fullmatch(r"--[a-z-]+", joined[-1]) and re.match(r"-\d", word):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def all_commands() -> dict[str, Command]:
    return {
        command.name: replace(command, options=[*command.options, ENGINE]) for command in COMMANDS
    }


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise PrevsparkError(f"{message}. See `{self.prog} --help`.")


def _parser(known: dict[str, Command]) -> argparse.ArgumentParser:
    as_written = argparse.RawDescriptionHelpFormatter
    parser = _Parser(
        "prevspark",
        description=_OVERVIEW,
        epilog="`prevspark COMMAND --help` gives an example, and the usual flags first.",
        formatter_class=as_written,
    )
    parser.add_argument("--version", action="version", version=f"prevspark {__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", title="Your question")
    for command in known.values():
        example = textwrap.indent(command.example, "  ")
        subparser = subparsers.add_parser(
            command.name,
            help=command.question,
            usage=f"prevspark {command.name} [options]",
            description=f"{textwrap.fill(command.summary, 78)}\n\nExample:\n{example}",
            formatter_class=as_written,
            add_help=False,  # which would come before the usual flags
            allow_abbrev=False,  # an abbreviation would stop working when an option is added
        )
        for heading, options in _sections(command):
            section = subparser.add_argument_group(heading)
            for option in options:
                alone: dict[str, Any] = (
                    {"nargs": "?", "const": "true"} if option.parse is switch else {}
                )
                section.add_argument(
                    f"--{option.name}",
                    dest=option.key,
                    metavar=option.metavar,
                    help=_help(option),
                    **alone,
                )
        # These end the last section, which every command has.
        section.add_argument(
            "--config", metavar="FILE", help="TOML file that holds any of these; flags win"
        )
        section.add_argument("-h", "--help", action="help", help="show this help")
    return parser


def _sections(command: Command) -> Iterator[tuple[str, list[Option]]]:
    """The usual flags, then the command's own others, then those that many commands share."""
    left = {option.name: option for option in command.options}
    for heading, names in command.usual.items():
        yield heading, [left.pop(name) for name in names.split()]
    shared = {
        heading: [left.pop(option.name) for option in options if option.name in left]
        for heading, options in SHARED_FLAGS.items()
    }
    yield "Less often", list(left.values())
    yield from shared.items()


def _help(option: Option) -> str:
    default = option.default
    if isinstance(default, tuple):
        default = ",".join(str(part).removesuffix(".0") for part in default)
    notes = [
        "required" if option.required else "",
        ", ".join(option.choices),
        f"default: {default}" if default else "",
    ]
    extra = "; ".join(note for note in notes if note)
    return (f"{option.help} ({extra})" if extra else option.help).replace("%", "%%")
