"""Process-wide settings. Only the command and its workers apply them, never the library."""

import ctypes
import logging
import sys
import warnings
from contextlib import suppress

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3  # from glibc's malloc.h
_RETAINED_BYTES = 64 << 20


def configure_process() -> None:
    """Silence warnings about corrupt image metadata, and let glibc reuse freed memory for the next image."""
    warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    if sys.platform == "linux":
        with suppress(AttributeError):  # musl has no mallopt
            mallopt = ctypes.CDLL(None).mallopt
            mallopt(_M_MMAP_THRESHOLD, _RETAINED_BYTES // 2)
            mallopt(_M_TRIM_THRESHOLD, _RETAINED_BYTES)
            mallopt(_M_TOP_PAD, _RETAINED_BYTES)  # otherwise a thread's empty heap is unmapped
