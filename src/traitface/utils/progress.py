"""Progress reporting for long jobs. The library is silent unless the caller installs a callback."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

type ProgressCallback = Callable[[Iterable[Any], str, int | None], Iterable[Any]]

_callback: ContextVar[ProgressCallback | None] = ContextVar("callback", default=None)


def track_progress[Item](items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """Yield `items`, reporting progress to the installed callback."""
    callback = _callback.get()
    if callback is None:
        return items
    return callback(items, description, len(items) if isinstance(items, Sized) else total)


@contextmanager
def use_progress_callback(callback: ProgressCallback) -> Iterator[None]:
    """Send the progress of jobs in this block to `callback`."""
    token = _callback.set(callback)
    try:
        yield
    finally:
        _callback.reset(token)
