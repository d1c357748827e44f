"""The running Spark session, or a new local one with Delta and without Spark's log noise."""

import atexit
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any, cast
from xml.etree import ElementTree

import pyspark
from packaging.requirements import Requirement
from packaging.version import Version
from pyspark.sql import SparkSession

from prevspark.engine import ENGINE_VARIABLE, ENGINES, LOCAL, SPARK
from prevspark.engine.interface import OWN_APP_NAME, engine_of
from prevspark.exceptions import PrevsparkError, argument, listing

DELTA_SETTINGS = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}
# Set by spark-submit, Spark Connect and Databricks, which each bring their own configuration.
_LAUNCHERS = ("PYSPARK_GATEWAY_PORT", "SPARK_REMOTE", "DATABRICKS_RUNTIME_VERSION")
# Delta's package would bring 70 MB of second copies, which each start copies and indexes.
_IN_SPARK_ALREADY = (
    "com.fasterxml.jackson.core:jackson-databind",
    "org.apache.hadoop:hadoop-client-api",
    "org.apache.hadoop:hadoop-client-runtime",
    "org.apache.logging.log4j:log4j-core",
    "org.apache.logging.log4j:log4j-slf4j2-impl",
    "org.apache.parquet:parquet-hadoop",
    "org.roaringbitmap:RoaringBitmap",
)
# A small job's time goes on loading and compiling code that then runs only briefly.
QUICK_START = " ".join(
    [
        "-XX:+IgnoreUnrecognizedVMOptions",
        "-XX:TieredStopAtLevel=1",
        "-XX:ReservedCodeCacheSize=256m",  # the level above cuts it to 48, and compiling stops
        "-XX:+UseSerialGC",
        "-XX:+UnlockDiagnosticVMOptions",
        "-XX:-BytecodeVerificationRemote",  # of Spark's and Delta's own classes
        "-XX:+UseTransparentHugePages",
    ]
)
_FOR_A_SMALL_JOB = {
    "spark.driver.defaultJavaOptions": QUICK_START,
    "spark.sql.codegen.wholeStage": "false",
    "spark.databricks.delta.stats.skipping": "false",
}
_OF_THE_LOCAL_ENGINE = ("pysail", "deltalake", "grpc", "grpc_status")
_sail_sessions: list[Any] = []  # the latest


def get_session(engine: str | None = None, *, lasting_catalog: bool = False) -> SparkSession:
    """The running session, or else a new local one that can read and write Delta.

    Args:
        lasting_catalog: A new local session of Spark keeps its catalog in the working directory,
            so that tables written by name are still there for the next one.
        engine: ``spark``, or ``local`` for Sail, which needs no Java and is not for a machine
            that others use. By default it is what is running, or else the variable
            PREVSPARK_ENGINE, or else ``spark``.

    Example:
        >>> prevspark.get_session().range(3).count()
        3
    """
    return session_for(engine, lasting_catalog)


def session_for(
    engine: str | None, lasting_catalog: bool, is_small: Callable[[], bool] = lambda: False
) -> SparkSession:
    """`is_small` is asked only before a JVM is started, because it may list the whole input."""
    running = running_session()
    if engine is None and running:
        return running
    engine = os.environ.get(ENGINE_VARIABLE) or SPARK if engine is None else engine
    if engine not in ENGINES:
        raise PrevsparkError(
            f"{argument('engine')} and {ENGINE_VARIABLE} take {listing(ENGINES)}, not {engine!r}."
        )
    if running and engine_of(running).name != engine:
        raise PrevsparkError(
            f"A session of another engine than {engine!r} is running, and a process can have only "
            f"one. Stop it, or leave out {argument('engine')}."
        )
    if running:
        return running
    if engine == LOCAL:
        return _start_sail()
    if launcher():
        return SparkSession.builder.getOrCreate()
    settings = {"spark.sql.catalogImplementation": "hive"} if lasting_catalog else {}
    return start_local(settings | (_FOR_A_SMALL_JOB if is_small() else {}))


def running_session() -> SparkSession | None:
    """That of this thread, or else the local engine's, which is the whole process's."""
    if _sail_sessions and not _sail_sessions[-1].is_stopped:
        return cast(SparkSession, _sail_sessions[-1])
    return SparkSession.getActiveSession()


def launcher() -> str | None:
    """The variable which shows that something else has set Spark up."""
    return next(filter(os.environ.get, _LAUNCHERS), None)


def _start_sail() -> SparkSession:
    if launcher():
        raise PrevsparkError(
            f"This process was started for Spark ({launcher()} is set), so it cannot use the local "
            f"engine. Run it with plain Python, or leave out {argument('engine')} and "
            f"{ENGINE_VARIABLE}."
        )
    if missing := [name for name in _OF_THE_LOCAL_ENGINE if find_spec(name) is None]:
        raise PrevsparkError(
            f"{missing[0]} is not installed. Install prevspark with its extra `local`."
        )
    from prevspark.engine.sail.session import LocalSession

    _sail_sessions[:] = [LocalSession()]
    return cast(SparkSession, _sail_sessions[-1])


@contextmanager
def stopping_sail() -> Iterator[None]:
    """Stop the local engine at the end, if it was started in here."""
    before = list(_sail_sessions)
    try:
        yield
    finally:
        if _sail_sessions != before:
            _sail_sessions.pop().stop()


def start_local(settings: dict[str, str]) -> SparkSession:
    if find_spec("py4j") is None:
        raise PrevsparkError(
            "pyspark-client cannot start Spark. Set SPARK_REMOTE to a Spark Connect server, such "
            "as sc://host:15002, or install prevspark with its extra `spark` elsewhere."
        )
    _find_java()
    try:
        delta = metadata.distribution("delta-spark")
    except metadata.PackageNotFoundError as error:
        raise PrevsparkError(
            "delta-spark is not installed. Install prevspark with its extra `spark`, or set "
            f"{argument('engine')} to local."
        ) from error
    require_matching(pyspark.__version__, delta.version, delta.requires or [])
    from delta import configure_spark_with_delta_pip

    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    if mirror := maven_mirror(Path.home() / ".m2" / "settings.xml"):
        os.environ.setdefault("DEFAULT_ARTIFACT_REPOSITORY", mirror)
    builder = SparkSession.builder.master("local[*]").appName(OWN_APP_NAME)
    for key, value in (_local_settings() | settings).items():
        builder = builder.config(key, value)

    log = tempfile.TemporaryFile()  # noqa: SIM115 (the JVM writes to it for as long as it runs)
    atexit.register(log.close)
    try:
        with _output_to(log):
            spark = configure_spark_with_delta_pip(builder).getOrCreate()
    except Exception as error:
        log.seek(0)
        raise PrevsparkError(_start_failure(log.read().decode(errors="replace"), error)) from error
    spark.sparkContext.setLogLevel("ERROR")
    # PySpark 4 logs each error that it is about to raise, with the JVM's stack.
    for logger in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        logging.getLogger(logger).disabled = True
    return spark


def maven_mirror(settings: Path) -> str | None:
    """The user's mirror of Maven Central. Spark does not read Maven's settings by itself."""
    if not settings.is_file():
        return None
    try:
        mirrors = ElementTree.parse(settings).findall("{*}mirrors/{*}mirror")
    except ElementTree.ParseError as error:
        raise PrevsparkError(f"{settings} is not valid XML ({error}). Correct it.") from error
    for mirror in mirrors:
        mirrored = {name.strip() for name in mirror.findtext("{*}mirrorOf", "").split(",")}
        if mirrored & {"central", "*", "external:*"} and "!central" not in mirrored:
            return mirror.findtext("{*}url", "").strip() or None
    return None


def _local_settings() -> dict[str, str]:
    cores = os.cpu_count() or 1
    forks = (
        {"spark.python.daemon.module": "prevspark.engine.daemon"}
        if sys.platform == "linux" and os.environ["PYSPARK_PYTHON"] == sys.executable
        else {}
    )
    return (
        DELTA_SETTINGS
        | forks
        | {
            "spark.driver.memory": os.environ.get("SPARK_DRIVER_MEMORY", f"{max(2, cores // 2)}g"),
            "spark.jars.excludes": ",".join(_IN_SPARK_ALREADY),
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            # It notes the caller of every column expression, at five round trips to the JVM each.
            "spark.python.sql.dataFrameDebugging.enabled": "false",
            # Each Delta command runs much the same queries, and these let them share compiled code.
            "spark.sql.codegen.cache.maxEntries": "2000",
            "spark.sql.artifact.isolation.enabled": "false",
            # The defaults, 200 and 50, are meant for clusters. Spark joins small partitions into a
            # task for each core, and with fewer than these the tasks come out uneven.
            "spark.sql.shuffle.partitions": str(8 * cores),
            "spark.databricks.delta.snapshotPartitions": "1",
        }
    )


def require_matching(spark: str, delta: str, delta_requires: list[str]) -> None:
    """Otherwise Spark would ask for a jar that does not exist, or fail at the first table."""
    [wanted] = (own.specifier for own in map(Requirement, delta_requires) if own.name == "pyspark")
    if "<" not in str(wanted):  # Delta 4.0 and 4.1 go up to the Spark of their own number
        wanted &= f"<{Version(delta).major}.{Version(delta).minor + 1}"
    # One jar serves all later patches of a Spark release.
    if spark not in wanted and f"{Version(spark).major}.{Version(spark).minor}" not in wanted:
        raise PrevsparkError(
            f"PySpark {spark} and delta-spark {delta} do not match: that Delta is for "
            f"pyspark{wanted}. Install such a PySpark, or install prevspark again with its extra "
            "`spark`, which chooses a matching pair."
        )


def _find_java() -> None:
    if (fetched := Path(sys.prefix, "java")).is_dir():  # by `make`, if the machine's would not do
        os.environ["JAVA_HOME"] = str(fetched)
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=os.path.join(home, "bin") if home else None):
        where = f"in JAVA_HOME ({home})" if home else "on the PATH"
        raise PrevsparkError(
            f"Java was not found {where}. Spark needs Java 17: install it. Or do without Java: "
            f"install prevspark with its extra `local`, and set {argument('engine')} to local."
        )


@contextmanager
def _output_to(log: IO[bytes]) -> Iterator[None]:
    """A JVM started in here keeps `log` as its output. Ivy's chatter obeys no log setting."""
    if os.environ.get("PREVSPARK_DEBUG"):
        yield
        return
    sys.stdout.flush()
    sys.stderr.flush()
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        for stream in saved:
            os.dup2(log.fileno(), stream)
        yield
    finally:
        for stream, original in saved.items():
            os.dup2(original, stream)
            os.close(original)


def _start_failure(log: str, error: Exception) -> str:
    if "unresolved dependency" in log or "download failed" in log:
        return (
            "Spark could not download Delta's jars from Maven Central. Behind a proxy, name your "
            "mirror in ~/.m2/settings.xml or in DEFAULT_ARTIFACT_REPOSITORY."
        )
    if "UnsupportedClassVersionError" in log:
        return "This Java is too old for Spark. Install Java 17, and point JAVA_HOME at it."
    if "Unable to locate a Java Runtime" in log:  # from the stub that macOS has in its place
        return "Java was not found. Spark needs Java 17: install it, and point JAVA_HOME at it."
    if "Could not create the Java Virtual Machine" in log or "initialization of VM" in log:
        return f"Java did not start: {' '.join(log.split())[:300]} Check its options and memory."
    causes = [line.strip() for line in log.splitlines() if "Exception" in line or "Error" in line]
    cause = causes[-1] if causes else str(error).splitlines()[0]
    return f"Spark did not start: {cause} Set PREVSPARK_DEBUG=1 to see its log."
