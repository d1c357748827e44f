"""What an option and a command are, and how flags and a config file are read and checked."""

import argparse
import keyword
import tomllib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

from prevspark.arguments import require_choice
from prevspark.exceptions import PrevsparkError, listing, suggestion
from prevspark.readings.names import roots, split_at_commas


class Values(argparse.Namespace):
    """A command's options by their keys. One that the command does not take is None."""

    command: "Command"

    def __getattr__(self, key: str) -> Any:
        if key.startswith("_"):
            raise AttributeError(key)
        return None

    @property
    def outputs(self) -> list[str]:
        """The places that --output and the flags such as --counts-output name."""
        return [place for key, place in vars(self).items() if key.endswith("output") and place]


def text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float | date) or value == "":
        raise ValueError("some text")
    return str(value)


def location(value: Any) -> str:
    """A path or a catalog name."""
    return text(value)


def whole(value: Any) -> int:
    if not text(value).isdecimal():
        raise ValueError("a whole number, 0 or more")
    return int(value)


def number(value: Any) -> float:
    try:
        parsed = float(text(value))
    except ValueError:
        raise ValueError("a number") from None
    if not abs(parsed) < float("inf"):
        raise ValueError("a finite number")
    return parsed


def fraction(value: Any) -> float:
    if not 0 < number(value) < 1:
        raise ValueError("a number between 0 and 1, such as 0.9")
    return number(value)


def switch(value: Any) -> bool:
    if text(value).lower() not in ("true", "false"):
        raise ValueError("true or false")
    return text(value).lower() == "true"


def group_values(value: Any) -> str | list[str]:
    """Only the table shows whether a comma parts two columns' values, or belongs to one."""
    return [text(part) for part in value] if isinstance(value, list) else text(value)


@dataclass(frozen=True)
class Option:
    name: str
    metavar: str  # COL and COLS name columns
    help: str
    parse: Callable[[Any], Any] = text  # raises ValueError saying what it takes
    default: Any = None
    required: bool = False
    many: bool = False  # comma-separated as a flag; a list in a config file
    choices: Collection[str] = ()
    or_starting: tuple[str, ...] = ()  # a value that starts so need not be among the choices
    # Whether its columns must be in --input, given the other options. They are then checked there.
    of_input: Callable[[Values], bool] = lambda _: True

    @property
    def key(self) -> str:
        return self.name.replace("-", "_") + "_" * keyword.iskeyword(self.name)

    def with_help(self, help: str, metavar: str | None = None) -> "Option":
        return replace(self, help=help, metavar=metavar or self.metavar)

    def as_required(self) -> "Option":
        return replace(self, required=True)

    def read(self, written: Any) -> Any:
        if not self.many:
            return self._read_one(written)
        if isinstance(written, str):
            written = split_at_commas(written)
        return [
            self._read_one(part) for part in (written if isinstance(written, list) else [written])
        ]

    def _read_one(self, written: Any) -> Any:
        try:
            value = self.parse(written)
        except ValueError as error:
            raise PrevsparkError(f"--{self.name} takes {error}, not {written!r}.") from error
        if self.choices and not value.startswith(self.or_starting):
            require_choice(self.key.rstrip("_"), value, self.choices)
        return value


@dataclass(frozen=True)
class Command:
    name: str
    question: str  # which leads to it from `prevspark --help`
    summary: str
    options: Sequence[Option]
    usual: Mapping[str, str]  # the names of the flags that --help shows first, by heading
    example: str
    # Mistakes in how the options are combined. It runs before Spark starts, and an option that
    # is missing or invalid is None there.
    mistakes: Callable[[Values], Iterable[str]] = lambda _: ()


def read_options(command: Command, flags: dict[str, Any], commands: Collection[str]) -> Values:
    """Flags over the config file over defaults. Every mistake is reported in one error."""
    mistakes: list[str] = []
    settings = {}
    if flags.get("config"):
        settings = _read_config(Path(flags["config"]), command, commands, mistakes)
    settings |= {key: value for key, value in flags.items() if value is not None}

    values = Values(command=command)
    for option in command.options:
        setattr(values, option.key, None if option.key in settings else option.default)
        if option.key in settings:
            try:
                setattr(values, option.key, option.read(settings[option.key]))
            except PrevsparkError as error:
                mistakes.append(str(error))
        elif option.required:
            mistakes.append(f"--{option.name} is required: {option.help}.")
    mistakes += [*command.mistakes(values), *_column_mistakes(command, values)]
    if len(mistakes) > 1:
        raise PrevsparkError("\n  - ".join([f"{len(mistakes)} mistakes:", *mistakes]))
    if mistakes:
        raise PrevsparkError(mistakes[0])
    return values


def _column_mistakes(command: Command, values: Values) -> list[str]:
    named = [
        (option, name)
        for option in command.options
        if option.metavar in ("COL", "COLS") and option.of_input(values)
        if (value := getattr(values, option.key))
        for name in (value if option.many else [value])
    ]
    if not named or not values.input:
        return []
    from prevspark.io.paths import FILE_NAME
    from prevspark.io.preview import preview_columns
    from prevspark.readings.names import naming_mistake, spellings

    metadata_by_column = preview_columns(values.input, [name for _, name in named], values.encoding)
    # Stored counts stand in for columns that they no longer have.
    if not metadata_by_column or any(map(_marks_counts, metadata_by_column.values())):
        return []
    columns = list(metadata_by_column)
    mistakes = [
        f"--{option.name}: {naming_mistake(name, columns)}"
        for option, name in named
        # Several files may spell one column in several ways.
        if name != FILE_NAME and not any(spellings(root, columns) for root in (name, *roots(name)))
    ]
    if mistakes:
        mistakes[-1] += f" The columns of {values.input!r} are {listing(columns, 40)}."
        if not Path(values.input).is_file():
            mistakes[-1] += f" Each row's file can be named too, as {FILE_NAME!r}."
    return mistakes


def _marks_counts(column_metadata: dict[str, Any]) -> bool:
    from prevspark.engine import METADATA_KEY

    if not (stored := column_metadata.get(METADATA_KEY)):
        return False
    from prevspark.io.metadata import TableMetadata
    from prevspark.jobs.estimate.columns import COUNTS_KIND

    return TableMetadata.from_json(stored).kind == COUNTS_KIND


def _read_config(
    path: Path, command: Command, commands: Collection[str], mistakes: list[str]
) -> dict[str, Any]:
    """Top-level keys, overridden by those of the command's own section."""
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise PrevsparkError(
            f"The config {str(path)!r} cannot be read: {error.strerror}."
        ) from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise PrevsparkError(
            f"The config {str(path)!r} is not TOML in UTF-8: {error}. "
            'It holds lines such as: input = "reviews.parquet"'
        ) from error
    sections = {key: config.pop(key) for key in list(config) if isinstance(config[key], dict)}
    for section in sections.keys() - set(commands):
        mistakes.append(f"{path}: [{section}] is not a command.{suggestion(section, commands)}")
    names = [option.name for option in command.options]
    settings = {}
    for key, value in (config | sections.get(command.name, {})).items():
        if key.replace("_", "-") in names:
            settings[command.options[names.index(key.replace("_", "-"))].key] = value
        else:
            mistakes.append(
                f"{path}: {command.name} has no option {key!r}.{suggestion(key, names)}"
            )
    return settings
