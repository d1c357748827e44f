"""Finding the user's columns and nested fields, and carrying them under safe names."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import (
    ArrayType,
    BooleanType,
    DataType,
    DoubleType,
    MapType,
    NumericType,
    StringType,
    StructType,
    UserDefinedType,
)

from prevspark.engine.failures import SPARK_ERRORS, root_cause
from prevspark.engine.frames import column, distinct_rows, quoted
from prevspark.engine.interface import engine_of
from prevspark.exceptions import PrevsparkError, argument, listing, shortened, suggestion, warn
from prevspark.readings.names import (
    CODE_FENCE,
    EACH,
    QUESTION,
    header_key,
    naming_hint,
    naming_mistake,
    selector,
    spellings,
    splits,
    with_step,
)

ColumnNames = str | Sequence[str] | None
# Unicode's white space. Java's flag for that, (?U), means something else to the local engine.
SPACES = r"\s\p{Z}\x85"
_PLACE = re.compile(r"-?\d{1,9}")
_LONGEST_EXAMPLE = 100_000
_CELLS_TO_CHECK = 1000


def as_list(names: ColumnNames) -> list[str]:
    if isinstance(names, int):
        raise PrevsparkError(f"Name a column as text, such as '{names}', and not as a number.")
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def resolve(frame: DataFrame, names: Iterable[str]) -> dict[str, str]:
    """The frame's own spelling of each name. All that are missing are reported at once."""
    present, wanted = frame.columns, list(dict.fromkeys(names))
    if mistakes := [mistake for name in wanted if (mistake := naming_mistake(name, present))]:
        raise PrevsparkError(f"{' '.join(mistakes)} The columns are {listing(present, 40)}.")
    return {name: spellings(name, present)[0] for name in wanted}


def select_as(frame: DataFrame, names: Mapping[str, str]) -> DataFrame:
    """Select the user's columns (the values) under safe aliases (the keys)."""
    frame = with_fields(frame, names.values())
    spelling = resolve(frame, names.values())
    return engine_of(frame).renamed(frame, {alias: spelling[name] for alias, name in names.items()})


def numbered(prefix: str, names: Sequence[str]) -> dict[str, str]:
    """Safe aliases for a list of the user's columns, as `select_as` takes them."""
    # The minus of `p_-1` is no spacing.
    if len({header_key(re.sub(r"-(?=\d)", "minus", str(name))) for name in names}) < len(names):
        raise PrevsparkError(f"A column is named twice in {listing(names)}. Name each once.")
    return {f"{prefix}{position}": name for position, name in enumerate(names)}


def as_number(frame: DataFrame, alias: str, name: str) -> Column:
    """The column `alias`, which the user calls `name`, as a double or null, in any ANSI mode."""
    kind = frame.schema[alias].dataType
    if not isinstance(kind, NumericType | BooleanType | StringType):
        raise PrevsparkError(f"The column {name!r} must hold numbers, not {kind.simpleString()}.")
    number = F.expr(f"try_cast({quoted(alias)} AS DOUBLE)")
    if isinstance(kind, StringType):
        word = F.lower(F.trim(column(alias)))
        number = F.coalesce(number, F.when(word == "true", 1.0).when(word == "false", 0.0))
    return F.nanvl(number, F.lit(None).cast("double"))


def number_or_text(frame: DataFrame, name: str) -> Column:
    is_number = isinstance(frame.schema[name].dataType, NumericType | BooleanType)
    return column(name).cast("double") if is_number else text_of(frame, name)


def is_filled(values: Column) -> Column:
    """Neither null, nor blank, nor NaN."""
    text = values.cast("string")
    return text.isNotNull() & ~text.rlike(f"^[{SPACES}]*$") & (text != "NaN")


def has_text(texts: Column) -> Column:
    """Neither null nor blank. Most texts show it by their first character, which is quick."""
    first = F.ascii(texts)
    is_letter = first.between(33, 126) | first.between(0xA1, 0x167F) | first.between(0x3001, 0xFEFE)
    return texts.isNotNull() & (is_letter | texts.rlike(rf"[^{SPACES}\u200b\ufeff]"))


def looked_up(texts: Column, mapping: Mapping[str, str]) -> Column:
    """Each text's value in `mapping`, or null."""
    # One literal, because a column expression for each entry takes a round trip to the JVM.
    literal = F.from_json(F.lit(json.dumps(dict(mapping))), "map<string,string>")
    return F.try_element_at(literal, texts)


def products(first: Column, second: Column) -> Column:
    """Two arrays multiplied place by place. The local engine has no `zip_with`."""
    return F.transform(first, lambda value, place: value * F.get(second, place))


def output_names(names: Sequence[str], taken: Iterable[str], prefix: str = "group_") -> list[str]:
    """The user's names for a result table. One that the table needs for itself gets a prefix."""
    reserved = {name.casefold() for name in taken}
    renamed = [prefix + name if name.casefold() in reserved else name for name in names]
    for name, new in zip(names, renamed, strict=True):
        if new != name:
            if new.casefold() in map(str.casefold, names):
                raise PrevsparkError(f"The results need the name {name!r}. Rename that column.")
            warn(f"The results have their own column {name!r}, so yours is written as {new!r}.")
    return renamed


def valid_weight(weight: Column) -> Column:
    """Null unless it is 0, or a positive number that can be squared and summed."""
    return F.when((weight == 0) | weight.between(1e-100, 1e100), weight)


def filtered(frame: DataFrame, condition: str) -> DataFrame:
    """The rows that meet a condition in Spark SQL."""
    try:
        tested = with_fields(frame, names_tested(condition))
        rows = engine_of(frame).where(tested, condition)
        rows = rows if tested is frame else rows.select(*map(column, frame.columns))
        _ = rows.select(F.lit(0)).schema  # Spark Connect looks at a condition only when asked
    except SPARK_ERRORS as error:
        raise PrevsparkError(
            f"{argument('where')} {condition!r} is not valid: {root_cause(error)}"
        ) from error
    return rows


def names_tested(condition: str | None) -> list[str]:
    """Those in backticks, which may be paths to nested fields."""
    return re.findall(r"`([^`]+)`", condition or "")


def require_one_name(name: object) -> None:
    if not isinstance(name, str | None):
        raise PrevsparkError(f"Name one column here, and not {shortened(repr(name))}.")


def with_fields(
    frame: DataFrame, names: Iterable[str | None], must_occur: bool = True
) -> DataFrame:
    """Add a column for each name such as `data.text` or `votes[0]` that is not one already."""
    for name in names:
        require_one_name(name)
        if name and not spellings(name, frame.columns):
            for root, steps in splits(name):
                if len(matches := spellings(root, frame.columns)) == 1:
                    frame = frame.select("*", _field(frame, name, matches[0], steps).alias(name))
                    frame = engine_of(frame).apart_from_its_scan(frame)
                    if must_occur:
                        _require_json(frame, matches[0], steps)
                        if _require_somewhere(frame, name, matches[0]):
                            _require_one_question(frame, name, root, steps)
                    break
    return frame


def as_text(values: Column, kind: DataType) -> Column:
    """JSON for what is nested, and else the value as Spark writes it."""
    values, kind = without_vectors(values, kind)
    return F.to_json(values) if is_nested(kind) else values.cast("string")


def text_of(frame: DataFrame, name: str) -> Column:
    return as_text(column(name), frame.schema[name].dataType)


def is_nested(kind: DataType) -> bool:
    return isinstance(kind, ArrayType | MapType | StructType)


def without_vectors(values: Column, kind: DataType) -> tuple[Column, DataType]:
    """A vector of Spark ML as an array."""
    if not isinstance(kind, UserDefinedType):
        return values, kind
    if spark := SparkSession.getActiveSession():
        engine_of(spark).require_jvm("read the vectors of Spark ML", "Store them as arrays")
    from pyspark.ml.functions import vector_to_array

    return F.when(values.isNotNull(), vector_to_array(values)), ArrayType(DoubleType())


def _field(frame: DataFrame, name: str, root: str, steps: Sequence[str]) -> Column:
    values, kind = column(root), frame.schema[root].dataType
    for at, step in enumerate(steps):
        values, kind = without_vectors(values, kind)
        if isinstance(kind, StructType):
            if len(matches := spellings(step, kind.names)) != 1:
                raise PrevsparkError(
                    f"There is no column {name!r}: the fields at {step!r} are "
                    f"{listing(kind.names)}.{suggestion(step, kind.names)}"
                )
            values, kind = values[matches[0]], kind[matches[0]].dataType
        elif isinstance(kind, ArrayType) and _PLACE.fullmatch(step):
            values, kind = _item(values, int(step)), kind.elementType
        elif (
            isinstance(kind, ArrayType)
            and (wanted := selector(step))
            and isinstance(kind.elementType, StructType)
            and wanted[0] in kind.elementType.names
        ):
            values, kind = _first_with(values, *wanted), kind.elementType
        elif isinstance(kind, MapType) and isinstance(kind.keyType, StringType) and step != EACH:
            values, kind = F.try_element_at(values, F.lit(step)), kind.valueType
        else:
            return _in_json(_unfenced(as_text(values, kind)), steps[at:])
    return values


def _unfenced(text: Column) -> Column:
    return F.regexp_replace(text, CODE_FENCE, "")


def _require_json(frame: DataFrame, root: str, steps: Sequence[str]) -> None:
    """A cell that has the field and is not JSON gives null, and may well be unlike the others."""
    keys = [step for step in steps if not (_is_positional(step) or selector(step))]
    if not keys or not isinstance(frame.schema[root].dataType, StringType):
        return
    text = _unfenced(column(root))
    is_json = F.from_json(text, "map<string,string>").isNotNull()
    is_json |= F.from_json(text, "array<string>").isNotNull()
    names_it = text.contains(f'"{keys[-1]}"') | text.contains(f"'{keys[-1]}'")
    some = frame.where(names_it).select(F.when(~is_json, F.substring(text, 1, 500)))
    cells = [row[0] for row in some.take(_CELLS_TO_CHECK)]
    if broken := [cell for cell in cells if cell]:
        fault = (
            f"Of {len(cells):,} cells of {root!r} that name {keys[-1]!r}, {len(broken):,} are not "
            f"JSON, such as {shortened(broken[0])!r}."
        )
        if 10 * len(broken) > len(cells):
            raise PrevsparkError(
                f"{fault} Save them as JSON with nothing around it. Python's None, True and False "
                "are not JSON: use json.dumps."
            )
        warn(f"{fault} The field is empty in those rows.")


def _require_somewhere(frame: DataFrame, name: str, root: str) -> bool:
    """Only the data can show that a key is misspelt, and a group of nulls would pass unnoticed.

    Returns whether the column `root` holds the answers to named questions.
    """
    field, whole = (text_of(frame, n) for n in (name, root))
    for row in frame.where(field != "[]").select(whole.contains(f'"{QUESTION}"')).take(1):
        return bool(row[0])
    for row in frame.where(whole != "[]").select(F.substring(whole, 1, _LONGEST_EXAMPLE)).take(1):
        hint = naming_hint(root, row[0]) or f" It holds values such as {shortened(row[0])!r}."
        raise PrevsparkError(
            f"There is no column {name!r}, and no row has that field in {root!r}.{hint}"
        )
    return False


def _require_one_question(frame: DataFrame, name: str, root: str, steps: Sequence[str]) -> None:
    """Answers are stored in the order in which they were given, so a place names no question."""
    root_column = spellings(root, frame.columns)[0]
    text = _unfenced(text_of(frame, root_column))
    for place, step in enumerate(steps):
        if not _is_positional(step):
            continue
        items = frame.select(F.explode(_as_list(_in_json(text, steps[: place + 1]))).alias("item"))
        if step == EACH:  # which passes over the questions that have another kind of answer
            items = items.where(_in_json(F.col("item"), steps[place + 1 :]).isNotNull())
        asked = items.select(_in_json(F.col("item"), [QUESTION]).alias("question")).dropna()
        questions = sorted(row[0] for row in distinct_rows(asked, _CELLS_TO_CHECK))
        if len(questions) > 1 and QUESTION not in steps:
            paths = [
                with_step(name, root, place, f"[{QUESTION}={question}]")
                for question in questions[:5]
            ]
            raise PrevsparkError(
                f"{name!r} mixes the answers to the questions {listing(questions)}. Select one "
                f"question: {' or '.join(map(repr, paths))}."
            )


def _is_positional(step: str) -> bool:
    return step == EACH or bool(_PLACE.fullmatch(step))


def _in_json(text: Column, steps: Sequence[str]) -> Column:
    if not steps:
        return text
    step, items = steps[0], F.from_json(text, "array<string>")
    if step == EACH:
        parts = F.transform(items, lambda item: _as_list(_in_json(item, steps[1:])))
        # A task with no annotation has no answer, unlike one whose annotation chose nothing.
        is_outer = any(_is_positional(later) or selector(later) for later in steps[1:])
        return F.when(F.size(items) >= int(is_outer), F.to_json(F.flatten(parts)))
    if wanted := selector(step):
        field, equal_to = wanted
        chosen = F.filter(items, lambda item: _in_json(item, field.split(".")) == equal_to)
        return _in_json(_item(chosen, 0), steps[1:])
    value = F.from_json(text, "map<string,string>")[step]
    if _PLACE.fullmatch(step):
        value = F.coalesce(_item(items, int(step)), value)
    return _in_json(value, steps[1:])


def _item(items: Column, place: int) -> Column:
    """Counted from 0, or from the end if negative. Null beyond the list, with ANSI on or off."""
    return F.try_element_at(items, F.lit(place + (place >= 0)))


def _first_with(items: Column, field: str, value: str) -> Column:
    return _item(F.filter(items, lambda item: item[field].cast("string") == value), 0)


def _as_list(text: Column) -> Column:
    alone = F.filter(F.array(text), lambda own: own.isNotNull())  # Sail's `array_compact` errs
    return F.coalesce(F.from_json(text, "array<string>"), alone)
