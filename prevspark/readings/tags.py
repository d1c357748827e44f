"""Cells that hold any number of tags: lists, or the joined text that labelling tools export."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from prevspark.exceptions import PrevsparkError, argument, listing, shortened, warn
from prevspark.labels import (
    MOST_TAGS,
    TRUTH_VALUES,
    abstain_keys,
    class_key,
    class_names,
    counted,
    label_key,
    label_text,
)
from prevspark.readings.names import naming_hint, parsed, split_at_commas
from prevspark.readings.stray_labels import check_tags

Tags = tuple[str, ...]

NO_TAGS = "[]"
_SEPARATOR = re.compile(r"[|;\n、，；]|#(?=\w)|^<(?=.*>$)|><|(?<=[^-=])>$")  # C# is one tag
# A tuple or an empty set of Python, or a vector of R.
_IN_PARENTHESES = re.compile(
    r"""c?\(((?:["'].*)?)\)|(?:set|frozenset|character)\(0?\)""", re.DOTALL
)
_BETWEEN_QUOTES = re.compile(r"""(?<=\S')\s+(?=['"]\S)""")  # as NumPy prints a list
_LOOSE_SEPARATOR = re.compile(r"\s*[/+&]\s*|\s+and\s+|\s+")


def read_tags(
    counts: Mapping[str, int], column: str, abstain: object, known: Iterable[object] = ()
) -> dict[str, Tags | None]:
    """Each cell's tags in order, or None if it has no answer. `counts` has the filled cells.

    A tag is spelt as in `known`, whose tags are never split or taken for a slip.
    """
    known, no_answer = list(known), set(map(class_key, abstain_keys(abstain)))
    whole = set(map(class_key, known)) | no_answer
    lists = {cell: items for cell in counts if (items := listed_tags(cell, column)) is not None}
    joined = _split({cell: pieces_of(cell, whole) for cell in counts.keys() - lists.keys()}, whole)
    _refuse_places(lists | joined, column)
    read, sizes, abstained = {}, Counter[str](), Counter[str]()
    for cell, items in (lists | joined).items():
        if class_key(cell) in no_answer or not no_answer.isdisjoint(map(class_key, items)):
            abstained[cell] += counts[cell]
        else:
            read[cell] = {label_text(item) for item in items if class_key(item)}
            sizes.update(dict.fromkeys(read[cell], counts[cell]))
    if abstained:
        warn(f"In {column!r}, these are read as no answer: {counted(abstained)}.")
    require_few_tags({class_key(tag): tag for tag, _ in sizes.most_common()}.values(), column)
    names = class_names(sizes, known)
    typed = {tag for cell in joined for tag in read.get(cell, ())}
    _refuse_loosely_joined(typed, sizes, whole, any(len(own) > 1 for own in read.values()))
    by_name = Counter[str]()
    for tag, size in sizes.items():
        by_name[names[tag]] += size
    # A tool that writes lists makes no slips, and a mark for no answer stands alone.
    in_lists = {tag for cell in lists for tag in read.get(cell, ())}
    check_tags(
        by_name, [*known, *in_lists], {t for own in read.values() if len(own) > 1 for t in own}
    )
    tags = {cell: tuple(sorted({names[tag] for tag in own})) for cell, own in read.items()}
    return {cell: tags.get(cell) for cell in counts}


def require_few_tags(tags: Collection[str], column: str) -> None:
    if len(tags) > MOST_TAGS:
        raise PrevsparkError(
            f"{column!r} holds {len(tags):,} tags and the limit is {MOST_TAGS}: "
            f"{listing(tags, 8)}. Check that it is the right column, or take the rare tags out."
        )


def require_plain_blanks(counts: Mapping[str, int], blank: int, column: str) -> None:
    """Joined text leaves a row without tags blank, and to drop those would raise every share.

    Up to the root of the number of labels, they move a share by less than its standard error.
    """
    if blank**2 > sum(counts.values()) and all(listed_tags(c, column) is None for c in counts):
        raise PrevsparkError(
            f"{blank:,} row(s) are blank in {column!r}, which could mean no tag or no label. Write "
            f"{NO_TAGS} in those that have no tag, or leave out those that nobody has labelled "
            f"with {argument('where', 'a filter')}."
        )


def listed_tags(cell: str, column: str) -> list[str] | None:
    """None for a cell that is no list, and no object that says yes or no to each tag."""
    if inner := _IN_PARENTHESES.fullmatch(cell.strip()):
        cell = f"[{inner[1] or ''}]"
    value = parsed(_BETWEEN_QUOTES.sub(", ", cell) if cell.startswith("['") else cell)
    if isinstance(value, dict) and len(value) == 1 and list in map(type, value.values()):
        [value] = value.values()  # as in Label Studio's {"choices": [...]}
    if isinstance(value, dict) and {label_key(v) for v in value.values()} <= TRUTH_VALUES.keys():
        return [label_text(tag) for tag, mark in value.items() if TRUTH_VALUES[label_key(mark)]]
    if isinstance(value, list | tuple) and not any(isinstance(v, list | dict) for v in value):
        return list(map(label_text, value))
    if not isinstance(value, str) or cell.startswith(('[{"', '{"', '["', "['")):
        raise PrevsparkError(
            f"The column {column!r} must hold tags, and holds {shortened(cell)!r}. Name the field "
            f"that has them.{naming_hint(column, cell)}"
        )
    return None


def pieces_of(cell: str, whole: Collection[str]) -> list[str]:
    """Joined text, parted at every separator but the comma, which may be part of a tag."""
    if _is_whole(cell, whole):
        return [cell]
    return [piece.strip() for piece in _SEPARATOR.split(cell.strip("[]{} ")) if piece.strip()]


def _is_whole(text: str, whole: Collection[str]) -> bool:
    """The key of `1,0` is that of 1, as if the comma were a decimal one. It is two tags."""
    return class_key(text) in whole and not re.fullmatch(r"[-+\d\s]+,[\d\s]+", text)


def _split(pieces: dict[str, list[str]], whole: set[str]) -> dict[str, list[str]]:
    """Where other separators are in use, a comma parts only what is a tag elsewhere."""
    has_others = any(own[1:] for own in pieces.values())
    alone = whole | {class_key(p) for own in pieces.values() for p in own if "," not in p}

    def parts(piece: str) -> list[str]:
        each = split_at_commas(piece)
        are_tags = not has_others or not alone.isdisjoint(map(class_key, each))
        return each if are_tags and not _is_whole(piece, whole) else [piece]

    return {cell: [tag for piece in own for tag in parts(piece)] for cell, own in pieces.items()}


def _refuse_loosely_joined(
    typed: set[str], every: Iterable[str], whole: set[str], has_separators: bool
) -> None:
    """Where no cell has a clear separator, it is enough that two of them share a word."""
    parts = {tag: {*map(class_key, _LOOSE_SEPARATOR.split(tag))} - {""} for tag in typed}
    keys, uses = (
        set(map(class_key, every)) | whole,
        Counter(k for own in parts.values() for k in own),
    )
    if doubtful := [
        tag
        for tag, own in sorted(parts.items())
        if len(own) > 1 and class_key(tag) not in whole
        if (own <= keys if has_separators else any(uses[key] > 1 for key in own))
    ]:
        raise PrevsparkError(
            f"Each of {listing(doubtful, 6)} could be one tag or several. If it is one, name it "
            f"with {argument('classes')}. Otherwise join the tags with a comma or a semicolon."
        )


def _refuse_places(lists: Mapping[str, list[str]], column: str) -> None:
    marks = {label_key(item) for items in lists.values() for item in items}
    if any(len(items) > len({*items}) for items in lists.values()) and marks <= TRUTH_VALUES.keys():
        raise PrevsparkError(
            f"The lists in {column!r} mark tags by their places: {listing(lists, 2)}. Write the "
            "tags' names there."
        )
