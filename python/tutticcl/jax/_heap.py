"""XLA allocates a program's buffers for each run. By default glibc hands large ones back to the kernel in
between, and their page faults then take longer than the collectives."""

import ctypes
import os

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KEPT_BYTES = 256 << 20
# The most that glibc would choose by itself. Setting the other threshold stops it from choosing.
_LARGEST_IN_HEAP = 32 << 20


def keep_freed_memory() -> None:
    """Unless the user has tuned the heap."""
    tuned = ("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_", "MALLOC_TOP_PAD_", "MALLOC_MMAP_MAX_")
    if any(name in os.environ for name in tuned) or "glibc.malloc." in os.environ.get("GLIBC_TUNABLES", ""):
        return
    set_option = ctypes.CDLL(None).mallopt
    if set_option(_M_MMAP_THRESHOLD, _LARGEST_IN_HEAP):
        set_option(_M_TRIM_THRESHOLD, _KEPT_BYTES)
