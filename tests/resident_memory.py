"""This process's main memory, as Linux counts it."""

import re
from pathlib import Path


def resident_bytes():
    return _status("VmRSS")


def peak_bytes():
    return _status("VmHWM")


def _status(name):
    return 1024 * int(re.search(rf"{name}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1])
