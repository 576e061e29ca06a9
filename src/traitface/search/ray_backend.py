"""Running the index's per-batch function on Ray Data. It needs the extra `ray`."""

import logging
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from itertools import batched
from pathlib import Path

import pyarrow as pa

from traitface.errors import DataError, format_error
from traitface.utils.parallel import SINGLE_THREAD_ENVIRONMENT
from traitface.utils.process import configure_process

_BATCHES_PER_TASK = 8
_MAX_SOCKET_PATH_BYTES = 103  # on macOS; Linux allows 107
_LONGEST_SOCKET_SUFFIX = "/12345678/ray/session_2000-01-01_00-00-00_000000_1234567/sockets/plasma_store"


def map_on_ray(
    address: str, function: Callable[[Sequence[str]], pa.Table], batches: Sequence[list[str]]
) -> Iterator[pa.Table]:
    """Apply `function` to each batch on a Ray cluster. Ray retries the task of a worker that dies.

    Args:
        address: The cluster's `HOST:PORT`, or "local" to start a cluster for this call.
        function: Returns a table with one row for each name of a batch.
        batches: Lists of image names.

    Yields:
        Each row exactly once and in order, in tables of the mean batch size.

    Raises:
        DataError: The cluster cannot be reached or started.
    """
    with _connect(address):
        import ray.data

        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = False
        context.execution_options.preserve_order = True
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        tasks = [pa.table({"names": group}) for group in batched(batches, _BATCHES_PER_TASK, strict=False)]

        def run_task(task: pa.Table) -> pa.Table:
            configure_process()
            return function(task["names"][0].as_py())

        rows = ray.data.from_arrow(tasks).map_batches(run_task, batch_size=1, batch_format="pyarrow")
        yield from rows.iter_batches(
            batch_size=sum(map(len, batches)) // len(batches), batch_format="pyarrow"
        )


def make_cluster_directory() -> tempfile.TemporaryDirectory[str]:
    """Create a private directory whose path is short enough for Ray's Unix sockets."""
    is_too_long = len(os.fsencode(tempfile.gettempdir() + _LONGEST_SOCKET_SUFFIX)) > _MAX_SOCKET_PATH_BYTES
    parent = "/tmp" if is_too_long and os.name == "posix" else None
    return tempfile.TemporaryDirectory(prefix="", dir=parent, ignore_cleanup_errors=True)


def make_local_cluster_environment(cluster_directory: Path) -> dict[str, str]:
    """Return environment variables that keep a cluster on loopback and its files in `cluster_directory`."""
    # Even with usage statistics off, a head node queries cloud metadata services unless this file exists.
    (cluster_directory / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    return {
        "HOME": str(cluster_directory),
        "USERPROFILE": str(cluster_directory),
        "PYTHONPATH": os.pathsep.join(sys.path),  # some packages may be in the real home directory
        "RAY_TMPDIR": str(cluster_directory),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        **SINGLE_THREAD_ENVIRONMENT,
    }


@contextmanager
def _override_environment(variables: Mapping[str, str]) -> Iterator[None]:
    previous_values = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(previous_values)


@contextmanager
def _connect(address: str) -> Iterator[None]:
    with make_cluster_directory() as cluster_directory:
        is_local = address == "local"
        variables = (
            make_local_cluster_environment(Path(cluster_directory))
            if is_local
            else {"RAY_USAGE_STATS_ENABLED": "0"}
        )
        with _override_environment(variables), redirect_stdout(sys.stderr):
            import ray

            if ray.is_initialized():
                yield
                return
            if is_local and ray.util.get_node_ip_address() != "127.0.0.1":
                raise DataError(
                    "local: Ray was imported before it could be kept on loopback; give an address"
                )
            try:
                ray.init(address, include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
            except Exception as error:  # Ray reports a startup timeout with the base class
                raise DataError(f"{address}: cannot reach a Ray cluster: {format_error(error)}") from error
            try:
                yield
            finally:
                ray.shutdown()
