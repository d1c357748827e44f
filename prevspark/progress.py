"""How many documents this process has embedded: for `fit`, and for jobs of the local engine."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prevspark.exceptions import PrevsparkError, is_command_line

# Set while the local engine stops, which waits for the functions that it is running.
STOPPING = threading.Event()
_SECONDS_WITHOUT_A_BAR = 3
_counts = [0, 0]
_bars: list[Any] = []


def embedded() -> tuple[int, int]:
    """The documents done and expected. Both are 0 unless some are still to come."""
    done, expected = _counts
    return (done, expected) if done < expected else (0, 0)


def expect(documents: int) -> None:
    _counts[:] = 0, documents


def advance(documents: int) -> None:
    require_running()
    _counts[0] += documents
    for bar in _bars:
        bar.update(documents)


def require_running() -> None:
    if STOPPING.is_set():
        raise PrevsparkError("The local engine was stopped.")


@contextmanager
def embedding(documents: int) -> Iterator[None]:
    """A caller in Python gets a bar. A command draws its own, from `embedded`."""
    from tqdm import tqdm

    expect(documents)
    shape = {"desc": "Embedding", "unit": " texts", "delay": _SECONDS_WITHOUT_A_BAR}
    with tqdm(total=documents, leave=False, disable=is_command_line(), **shape) as bar:
        _bars.append(bar)
        try:
            yield
        finally:
            _bars.pop()
            expect(0)
