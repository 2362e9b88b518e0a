"""Moves the wall clock by so many days. Only for a guest."""

import sys
import time
from pathlib import Path

assert "correlator_guest=1" in Path("/proc/cmdline").read_text()
time.clock_settime(time.CLOCK_REALTIME, time.time() + int(sys.argv[1]) * 86400)
