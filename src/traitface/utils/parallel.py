"""Ordered parallel maps on threads and processes. Each reads a bounded number of items ahead."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor
from functools import partial
from itertools import accumulate, chain, islice, tee
from typing import Any

from traitface.errors import TraitfaceError
from traitface.utils.process import configure_process

SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)

_MAX_THREADS = 8  # with more, the GIL limits throughput
_MIN_ITEMS_FOR_PROCESSES = 512  # for fewer, process start-up takes longer than it saves

_worker_function: Callable[[Any], Any]


def get_thread_count() -> int:
    import loky  # slow to import, and unused by a single comparison

    return min(int(loky.cpu_count()), _MAX_THREADS)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Like `map`, on a thread pool. The decoders, OpenCV, NumPy and ONNX Runtime release the GIL."""
    with ThreadPoolExecutor(get_thread_count()) as pool:
        yield from pool.map(function, items, buffersize=2 * get_thread_count())


def map_with_single_blas_thread[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Like `map_in_threads`, with BLAS limited to one thread to prevent oversubscription."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        yield from map_in_threads(function, items)


def map_in_processes[Item, Result](
    function: Callable[[list[Item]], Result], batches: Iterable[list[Item]]
) -> Iterator[Result]:
    """Like `map`, with one process per core. Small jobs run on threads instead.

    Args:
        function: Pickled once per worker process.
        batches: The arguments. Their total length decides between threads and processes.

    Raises:
        TraitfaceError: A worker process died.
    """
    remaining_batches = iter(batches)
    first_batches = list(islice(remaining_batches, 2))
    if len(first_batches) < 2:
        yield from map(function, first_batches)
        return
    import loky

    lookahead, batches = tee(chain(first_batches, remaining_batches))
    is_large = any(count >= _MIN_ITEMS_FOR_PROCESSES for count in accumulate(map(len, lookahead)))
    del lookahead  # otherwise `tee` would buffer every later batch
    core_count = loky.cpu_count()
    if core_count == 1 or not is_large:
        yield from map_in_threads(function, batches)
        return
    initializer = partial(_initialize_worker, function, os.getpid())
    pool = loky.ProcessPoolExecutor(core_count, initializer=initializer, env=SINGLE_THREAD_ENVIRONMENT)
    try:  # loky's own `map` consumes the whole input at once
        yield from Executor.map(pool, _call_worker_function, batches, buffersize=3 * core_count)
    except BrokenExecutor as error:
        raise TraitfaceError("a worker process died, perhaps for lack of memory; run this again") from error
    finally:
        pool.shutdown()


def _initialize_worker(function: Callable[[Any], Any], parent_pid: int) -> None:
    global _worker_function
    _worker_function = function
    configure_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    """Exit when the parent does, because a killed parent cannot stop its workers."""
    try:
        if sys.platform == "win32":  # `getppid` keeps returning the id of a dead parent
            import _winapi

            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent_pid)
            _winapi.WaitForSingleObject(handle, _winapi.INFINITE)
        else:
            while os.getppid() == parent_pid:
                time.sleep(0.5)
    finally:  # `OpenProcess` raises if the parent has already exited
        os._exit(1)


def _call_worker_function(item: Any) -> Any:
    return _worker_function(item)
