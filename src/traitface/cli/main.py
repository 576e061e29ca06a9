"""The entry point. Slow imports come after the handler for Ctrl-C is in place."""

import atexit
import gc
import os
import sys

from traitface.errors import TraitfaceError, format_error, shorten_input

_EXTRA_BY_MODULE = {
    "ray": "ray",
    **dict.fromkeys(("torch", "onnx", "transformers", "huggingface_hub"), "train"),
}


def run() -> None:
    """Run the command in `sys.argv`. Any error exits 2, because `verify` uses 1 for a verdict."""
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")  # images are already processed in parallel
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")  # stops idle threads from spinning at startup
    atexit.register(gc.freeze)  # skips the final garbage collection, which is 10% of a short run
    try:
        _run_command()
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        if _is_interrupt(error):
            sys.exit(130)
        from traitface.cli.output import print_message

        print_message(f"traitface: {_format_message(error)}")
        sys.exit(2)


def _run_command() -> None:
    from traitface.cli.streams import install_stream_error_handlers

    install_stream_error_handlers()

    from traitface.cli.app import app
    from traitface.cli.output import show_progress_bar
    from traitface.utils.progress import use_progress_callback

    with use_progress_callback(show_progress_bar):
        # On Windows, Typer would treat every argument as a glob, and read photo[1].jpg as photo1.jpg.
        app(prog_name="traitface", windows_expand_args=False)


def _is_interrupt(error: BaseException) -> bool:
    """Search the exception chain, because an interrupted extension module raises `ImportError`."""
    cause = error.__cause__ or error.__context__
    return isinstance(error, KeyboardInterrupt) or (cause is not None and _is_interrupt(cause))


def _format_message(error: Exception) -> str:
    if isinstance(error, TraitfaceError):
        return str(error)
    if isinstance(error, ModuleNotFoundError) and error.name in _EXTRA_BY_MODULE:
        return f"this needs {error.name}; install traitface with its extra `{_EXTRA_BY_MODULE[error.name]}`"
    if isinstance(error, OSError) and error.strerror:
        return (
            f"{shorten_input(str(error.filename))}: {format_error(error)}"
            if error.filename
            else format_error(error)
        )
    return f"unexpected {type(error).__name__}: {format_error(error)}"
