"""The one error and the one warning that prevspark raises on purpose."""

import difflib
import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_on_command_line = ContextVar("on_command_line", default=False)
_informs = ContextVar("informs", default=True)
_LONGEST_VALUE = 80
LOG = logging.getLogger("prevspark")


class PrevsparkError(Exception):
    """Bad input or set-up. The message names the cause and the way out."""


class PrevsparkWarning(UserWarning):
    """The work went on, but the result deserves caution or rows were left out."""


def warn(message: str) -> None:
    warnings.warn(message, PrevsparkWarning, stacklevel=3)


def inform(message: str) -> None:
    """Say how the input was read. A command prints it, and Python logs it at the level INFO."""
    if _informs.get():
        LOG.info("%s", message)


@contextmanager
def without_informing() -> Iterator[None]:
    """For a verb that calls others many times, on input whose reading it has described already."""
    token = _informs.set(False)
    try:
        yield
    finally:
        _informs.reset(token)


def argument(name: str, in_python: str | None = None) -> str:
    """An argument as its caller wrote it: --train-prior for a command, `train_prior` in Python.

    `in_python` stands in for a flag that the functions do not have, such as --input.
    """
    if _on_command_line.get():
        return "--" + name.replace("_", "-")
    return in_python or f"`{name}`"


def is_command_line() -> bool:
    return _on_command_line.get()


@contextmanager
def called_from_command_line() -> Iterator[None]:
    """Within this, `argument` gives flags."""
    token = _on_command_line.set(True)
    try:
        yield
    finally:
        _on_command_line.reset(token)


def shortened(text: str) -> str:
    """A value for a message. It keeps its end, which is what tells paths apart."""
    half = _LONGEST_VALUE // 2
    return text if len(text) <= _LONGEST_VALUE else f"{text[: half - 3]}...{text[-half:]}"


def listing(names: Iterable[object], most: int = 20) -> str:
    """Quote names for a message, and count those past `most`."""
    quoted = [repr(shortened(name) if isinstance(name, str) else name) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    """' Did you mean ...?' for a misspelt name, or nothing when none is close."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    close = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""
