"""What is wrong at one line of a file."""

from dataclasses import astuple, dataclass

from prevspark.exceptions import PrevsparkError


@dataclass
class Fault(Exception):
    """Not yet an error: another encoding or way of quoting may read the file."""

    line: int
    problem: str
    undecoded: bytes = b""  # for a fault of the encoding, the bytes around it
    ascii_before: bool = True  # and whether the unread lines before it were all ASCII

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Fault, astuple(self)

    def error(self, file: str) -> PrevsparkError:
        return PrevsparkError(f"{file!r}, line {self.line}: {self.problem}")


def excerpt(text: str, most: int = 60) -> str:
    return repr(text if len(text) <= most else text[:most] + "...")
