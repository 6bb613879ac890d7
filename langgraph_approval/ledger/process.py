"""Whether the process that holds a claim or a lease is still at work."""

import os
import socket
import time
from typing import Any

import psutil

_HOST = socket.gethostname()
_LONGEST_RUN = 3600


def this_process() -> dict[str, Any]:
    return {"host": _HOST, "pid": os.getpid(), "since": time.time()}


def at_work(row: Any, *, elsewhere: float) -> bool:
    """On this host the process table tells. One on another host is believed for `elsewhere` seconds."""
    age = time.time() - float(row.since)
    if row.host != _HOST:
        return age < elsewhere
    try:
        process = psutil.Process(row.pid)
        # A process that started later has merely reused the id, as happens when a container restarts.
        started_in_time = process.create_time() <= float(row.since) + 1
        return age < _LONGEST_RUN and started_in_time and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
