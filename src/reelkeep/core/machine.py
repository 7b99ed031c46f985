"""How much memory this process may use."""

import math
import os
import sys


def memory_bytes() -> float:
    """Return the machine's memory, or the process's own limit (`ulimit -v`) if that is lower."""
    if sys.platform == "win32":
        return math.inf
    import resource

    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return physical if limit == resource.RLIM_INFINITY else min(physical, limit)
