"""A cluster from jobs/cluster.sh on loopback, for the benchmarks and the tests."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from distributed import Client, Security

from newscat.parallel import tls_preload

SCRIPT = Path(__file__).resolve().parent.parent / "jobs" / "cluster.sh"


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@dataclass(frozen=True)
class Cluster:
    address: str
    client: Client
    keys: Path

    def build_command(self, *arguments: object) -> list[str]:
        """Return the command line that runs `newscat ARGUMENTS` on this cluster."""
        prefix = ["env", f"NEWSCAT_CLUSTER_KEYS={self.keys}", SCRIPT, "run"]
        return list(
            map(str, [*prefix, sys.executable, "-m", "newscat", *arguments, "--scheduler", self.address])
        )


@dataclass
class WorkerKiller:
    """A progress callback that kills the worker with the most keys once per step. Its nanny restarts it."""

    cluster: Cluster
    steps: list[str] = field(default_factory=list)

    def __call__(self, step: str, done: int, total: int) -> None:
        if done and step not in self.steps:
            self.steps.append(step)
            client = self.cluster.client
            client.wait_for_workers(2, timeout=90)
            keys_by_worker = client.has_what()
            busiest = max(keys_by_worker, key=lambda worker: len(keys_by_worker[worker]))
            os.kill(client.run(os.getpid, workers=[busiest])[busiest], signal.SIGKILL)
            # Until the scheduler notices, the dead worker would count as one of the two.
            while busiest in client.nthreads():
                time.sleep(0.02)


@contextmanager
def start_cluster(directory: Path, workers: int, *flags: str, **variables: str) -> Iterator[Cluster]:
    address, keys = f"127.0.0.1:{find_free_port()}", directory / "keys"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "NEWSCAT_CLUSTER_KEYS": str(keys)} | variables
    command = [SCRIPT, "start", address, "--nworkers", str(workers), "--local-directory", directory, *flags]
    with (directory / "cluster.log").open("w") as log:
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True)
    try:
        while not (keys / "cluster.pem").exists():
            with suppress(subprocess.TimeoutExpired):
                raise RuntimeError(f"The cluster ended with status {process.wait(0.05)}: see {log.name}")
        tls_preload.dask_setup()
        key = str(keys / "cluster.pem")
        security = Security(tls_ca_file=key, tls_client_cert=key, require_encryption=True)
        with Client(f"tls://{address}", security=security, timeout=90, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=90)
            yield Cluster(f"tls://{address}", client, keys)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
