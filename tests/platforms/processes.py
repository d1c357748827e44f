"""Starting, watching and ending the processes that the tests need."""

import ipaddress
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from prevspark.engine.session import QUICK_START, maven_mirror

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
PATIENCE = 1200  # seconds; only a hang takes this long


def environment_of(name):
    found = ROOT / f".venv-{name}"
    assert found.is_dir(), f"There is no {found.name}. Run: bash .ci/platforms install"
    return found


def variables(**more):
    """Ours, without anything that would lead a child to this checkout or this Python."""
    leads = ("PYSPARK_", "SPARK_", "PYTHONPATH", "VIRTUAL_ENV", "AIRFLOW")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(leads)}
    if mirror := maven_mirror(Path.home() / ".m2" / "settings.xml"):
        kept.setdefault("DEFAULT_ARTIFACT_REPOSITORY", mirror)
    own = {"SPARK_LOCAL_IP": "127.0.0.1", "JAVA_TOOL_OPTIONS": QUICK_START}
    return kept | own | {name: str(value) for name, value in more.items()}


def spark_variables(**more):
    """As on a machine where Spark is installed, and no Python package is."""
    import pyspark

    home = Path(pyspark.__file__).parent
    others = [part for part in os.environ["PATH"].split(os.pathsep) if Path(part) != BIN]
    return variables(SPARK_HOME=home, PATH=os.pathsep.join([str(home / "bin"), *others]), **more)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Process:
    """A command that logs to a file. Leaving the `with` ends it and its descendants."""

    def __init__(self, command, log, env, cwd=None):
        self.log = log
        with log.open("wb") as stream:
            self.child = psutil.Popen(
                list(map(str, command)),
                cwd=cwd or log.parent,
                env=env,
                stdin=subprocess.PIPE,
                stdout=stream,
                stderr=subprocess.STDOUT,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def output(self):
        return self.log.read_text(errors="replace")

    def family(self):
        with suppress(psutil.NoSuchProcess):
            return [self.child, *self.child.children(recursive=True)]
        return []

    def kill(self):
        for member in self.family():
            with suppress(psutil.NoSuchProcess):
                member.kill()
        self.child.wait()
        self.child.stdin.close()

    def until(self, condition, every=0.1):
        """Poll for a true value, which must come while the process lives."""
        deadline = time.monotonic() + PATIENCE
        while not (found := condition()):
            assert self.child.poll() is None, f"It ended early:\n{self.output()[-6000:]}"
            assert time.monotonic() < deadline, f"It hangs:\n{self.output()[-6000:]}"
            time.sleep(every)
        return found

    def until_listening(self, port):
        self.until(lambda: any(address.port == port for address in self._addresses()), 0.5)
        for address in self._addresses():
            host = ipaddress.ip_address(address.ip.removeprefix("::ffff:"))
            assert host.is_loopback, f"{self.log.stem} listens on {address}"

    def _addresses(self):
        for member in self.family():
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                sockets = member.net_connections("tcp")
                yield from (each.laddr for each in sockets if each.status == psutil.CONN_LISTEN)

    def finish(self, succeeds=True):
        failed = self.child.wait(PATIENCE)
        assert bool(failed) != succeeds, self.output()[-6000:]
        return self.output()


def run(command, log, env, cwd=None):
    with Process(command, log, env, cwd) as process:
        return process.finish()
