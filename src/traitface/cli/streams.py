"""Write errors on the standard streams. Typer and Rich would exit 1, which `verify` uses for a verdict."""

import io
import os
import signal
import sys
from collections.abc import Callable
from typing import Any


def install_stream_error_handlers() -> None:
    """Stop on a write error on stdout, and ignore one on stderr. Redirected `sys` streams are not wrapped."""
    for name, on_error in (("stdout", _abort_on_error), ("stderr", lambda _: None)):
        stream = getattr(sys, name)
        if stream is None:  # occupy the closed descriptor, which an output file would otherwise get
            null_descriptor = os.open(os.devnull, os.O_WRONLY)
            os.set_inheritable(null_descriptor, True)
            setattr(sys, name, os.fdopen(null_descriptor, "w"))
        elif stream is getattr(sys, f"__{name}__"):
            _wrap_write(getattr(stream.buffer, "raw", stream.buffer), on_error)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")


def _wrap_write(raw_file: Any, on_error: Callable[[OSError], None]) -> None:
    """Catch errors below the buffers, where the output of every library passes."""
    original_write = raw_file.write

    def write(data: bytes) -> Any:
        try:
            return original_write(data) if data else 0  # Typer probes with empty writes and hides errors
        except OSError as error:
            # Otherwise the flush at exit would fail too, and change the exit code.
            os.dup2(os.open(os.devnull, os.O_WRONLY), raw_file.fileno())
            on_error(error)
            return len(data)

    raw_file.write = write


def _abort_on_error(error: OSError) -> None:
    if isinstance(error, BrokenPipeError) and hasattr(signal, "SIGPIPE"):  # exit as Unix tools do
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.raise_signal(signal.SIGPIPE)
    raise error
