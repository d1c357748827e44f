"""Starting a command's session. This imports little, so that the rest can load while Java does."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module
from threading import Thread
from typing import TYPE_CHECKING

import prevspark
from prevspark.cli.options import Values, location
from prevspark.cli.terminal import step
from prevspark.engine import ENGINE_VARIABLE, LOCAL
from prevspark.engine.session import launcher, running_session, session_for
from prevspark.io.locations import may_be_catalog_name, refuse_output_in_input
from prevspark.io.paths import local_files, on_this_disk
from prevspark.reporting.destination import check_destination

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SMALL_INPUT_BYTES = 32 * 2**20


def start_spark(values: Values) -> "SparkSession":
    _check_outputs(values)
    options = values.command.options
    places = [getattr(values, option.key) for option in options if option.parse is location]
    by_name = any(place and "." in place and may_be_catalog_name(place) for place in places)
    is_local = (values.engine or os.environ.get(ENGINE_VARIABLE)) == LOCAL
    waits_for_java = not (is_local or running_session() or launcher())
    with (
        step("Starting the local engine" if is_local else "Starting Spark"),
        _importing(values.command.name) if waits_for_java else nullcontext(),
    ):
        return session_for(values.engine, by_name, lambda: _is_small(values.input))


def _check_outputs(values: Values) -> None:
    """As far as that needs no session. A command with no output of its own writes its model."""
    if values.command.name == "report" and values.output:
        check_destination(values.output)
    elif values.command.name == "export":
        from prevspark.io.export import check_export

        check_export(values.output, values.overwrite)
    for output in values.outputs if "output" in values else [values.model]:
        if values.input:
            refuse_output_in_input(values.input, output)


@contextmanager
def _importing(command: str) -> Iterator[None]:
    def load() -> None:
        with suppress(Exception):  # it fails again, and is reported, where it is needed
            import_module("prevspark.cli.runs")
            getattr(prevspark, command)

    (thread := Thread(target=load, daemon=True)).start()
    try:
        yield
    finally:
        thread.join()


def _is_small(source: str | None) -> bool:
    with suppress(OSError):  # reading it says what is wrong
        if source and (path := on_this_disk(source)) and (files := local_files(path)):
            return sum(map(os.path.getsize, files)) < _SMALL_INPUT_BYTES
    return source is None  # the demo
