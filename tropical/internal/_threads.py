"""How many threads the library may keep busy."""

import functools
import os


@functools.cache
def thread_count() -> int:
    """The number of threads that one call may use: TROPICORTEX_THREADS, or every core of this process."""
    setting = os.environ.get("TROPICORTEX_THREADS")
    if not setting:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not setting.isdecimal() or int(setting) < 1:
        raise ValueError(f"TROPICORTEX_THREADS must be a positive whole number, got {setting!r}.")
    return int(setting)
