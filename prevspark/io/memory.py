"""A table of pandas, Polars or Arrow as a Spark DataFrame."""

from contextlib import suppress
from datetime import datetime
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
from pyarrow import types
from pyspark.sql import DataFrame

from prevspark.engine import METADATA_KEY
from prevspark.engine.failures import plain_errors
from prevspark.engine.interface import engine_of
from prevspark.engine.session import get_session
from prevspark.exceptions import PrevsparkError, inform, warn
from prevspark.io.text.headers import numbered_repeats

Frame: TypeAlias = Any  # a DataFrame of Spark, pandas or Polars, or an Arrow table

_UNCONVERTIBLE = (pa.ArrowException, OverflowError, TypeError, ValueError)


def as_frame(given: Frame, beside: DataFrame | None = None) -> DataFrame:
    """One from memory goes to the session of `beside`, or else to the running one or a new one."""
    if hasattr(type(given), "sparkSession"):
        return given
    if hasattr(type(given), "to_spark"):  # the pandas API on Spark
        named = list(given.index.names) if all(given.index.names) else None
        return given.to_spark(index_col=named)
    from prevspark.io.recognition import recognised

    if (table := arrow_of(given)) is None:
        hint = " Read a file or a table with prevspark.read_source." * isinstance(given, str)
        raise PrevsparkError(
            "This takes a DataFrame of Spark, pandas or Polars, or an Arrow table, and not "
            f"a {type(given).__name__}.{hint}"
        )
    table, metadata = recognised(table)
    notes = {metadata.own_columns[0]: {METADATA_KEY: metadata.to_json()}} if metadata else {}
    with plain_errors():
        return engine_of(get_session() if beside is None else beside).from_arrow(table, notes)


def optional_frame(given: Frame | None, beside: DataFrame) -> DataFrame | None:
    return None if given is None else as_frame(given, beside)


def arrow_of(given: Any) -> pa.Table | None:
    """None for what is no such table."""
    if type(given).__name__ == "LazyFrame" and hasattr(given, "collect"):
        given = given.collect()
    if isinstance(given, pd.DataFrame):
        names, columns = _of_pandas(given)
    elif hasattr(given, "__arrow_c_stream__") and hasattr(given, "schema"):
        stream = _without_polars_own_types(given).__arrow_c_stream__()
        table = pa.RecordBatchReader._import_from_c_capsule(stream).read_all()
        names, columns = table.column_names, table.columns
    else:
        return None
    if not names:
        raise PrevsparkError("The table has no columns. Check how it was made.")
    names = numbered_repeats(names)
    return pa.table(list(map(_plain, names, columns)), names=names)


def _without_polars_own_types(given: Any) -> Any:
    """Arrow has no 128-bit integers, and would get the addresses of Python objects."""
    if type(given).__module__.partition(".")[0] != "polars":
        return given
    foreign = [each for each in given if str(each.dtype) in ("Int128", "UInt128", "Object")]
    texts = ([v if v is None else str(v) for v in each.to_list()] for each in foreign)
    return given.with_columns(
        type(each)(each.name, values, dtype=str)
        for each, values in zip(foreign, texts, strict=True)
    )


def _of_pandas(frame: pd.DataFrame) -> tuple[list[str], list[Any]]:
    """A named index, as `groupby` and `set_index` leave it, comes first."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    pairs = [(name, frame.index.get_level_values(name)) for name in levels] + list(frame.items())
    return [str(name) for name, _ in pairs], [_of_series(str(n), pd.Series(v)) for n, v in pairs]


def _of_series(name: str, values: pd.Series) -> Any:
    if isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    if values.dtype == "float16":  # Arrow 14 cannot cast it
        values = values.astype("float32")
    if values.dtype == object and pd.api.types.infer_dtype(values) == "date":
        with suppress(*_UNCONVERTIBLE):  # Arrow would cut a time that comes after a date to its day
            if any(isinstance(each, datetime) for each in values.dropna()):
                values = pd.to_datetime(values)
    with suppress(*_UNCONVERTIBLE):
        converted = pa.array(values, from_pandas=True)
        kind = converted.type.value_type if types.is_dictionary(converted.type) else converted.type
        if not isinstance(kind, pa.BaseExtensionType):  # periods and intervals read best as text
            return converted
    with suppress(*_UNCONVERTIBLE):  # embeddings of mixed precision, tensors and ML vectors
        lists = [_as_list(cell) for cell in values]
        return pa.array(lists, pa.list_(pa.float64()))
    inform(f"The column {name!r} holds values of no one type that Spark has, and is read as text.")
    if isinstance(values.dtype, pd.CategoricalDtype):  # with a null, it would give floats
        values = pd.Series([*values.cat.categories, None], dtype=object).take(values.cat.codes)
    # Not through NumPy, which would make floats of large whole numbers.
    texts = [None if is_null else str(v) for v, is_null in zip(values, values.isna(), strict=True)]
    return pa.array(
        [text and text.encode(errors="backslashreplace") for text in texts], pa.string()
    )


def _as_list(cell: Any) -> Any:
    if cell is None or cell is pd.NA or (isinstance(cell, float) and cell != cell):
        return None
    cell = cell.toArray() if hasattr(cell, "toArray") else cell
    if isinstance(cell, str | bytes | dict | set):
        raise TypeError
    return [float(number) for number in cell]


def _plain(name: str, values: Any) -> Any:
    if types.is_dictionary(values.type):
        kind = values.type
        with suppress(pa.ArrowException):  # views cannot be taken from
            values = values.cast(pa.dictionary(kind.index_type, plain_type(kind.value_type)))
        values = values.cast(values.type.value_type)
    if types.is_uint64(values.type):
        with suppress(pa.ArrowInvalid):
            return values.cast(pa.int64())
    try:
        kind = plain_type(values.type)
        try:
            return values.cast(kind)
        except pa.ArrowInvalid:
            if "timestamp[ns" not in str(values.type):
                raise
            warn(f"Spark keeps times to the microsecond, so {name!r} loses its nanoseconds.")
            return values.cast(kind, safe=False)
    except _UNCONVERTIBLE:
        inform(f"The column {name!r} holds {values.type}, which Spark lacks, and is read as text.")
        return pa.array([v if v is None else str(v) for v in values.to_pylist()], pa.string())


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Raises TypeError if Spark has nothing like it."""
    name = str(kind)
    if isinstance(kind, pa.BaseExtensionType):
        if "tensor" not in kind.extension_name:
            raise TypeError
        return plain_type(kind.storage_type)
    if types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if types.is_map(kind):
        return pa.map_(plain_type(kind.key_type), plain_type(kind.item_type))
    if types.is_struct(kind) and kind.num_fields:
        return pa.struct([(field.name, plain_type(field.type)) for field in kind])
    if hasattr(kind, "value_type"):
        return pa.list_(plain_type(kind.value_type))
    if types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if types.is_unsigned_integer(kind):
        return pa.decimal128(20) if types.is_uint64(kind) else pa.int64()
    if types.is_date(kind):
        return pa.date32()
    if types.is_float16(kind):
        return pa.float32()
    if "string" in name or types.is_null(kind):
        return pa.string()
    if "binary" in name:
        return pa.binary()
    kept = types.is_signed_integer, types.is_floating, types.is_boolean, types.is_decimal128
    if any(is_kind(kind) for is_kind in kept):
        return kind
    raise TypeError
