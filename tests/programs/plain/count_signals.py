"""Prints its pid, then the name of each signal that it receives, up to the first SIGTERM."""

import os
import signal
import sys

awaited = {signal.SIGINT, signal.SIGUSR1, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
if "--own-group" in sys.argv:
    os.setpgid(0, 0)
print(os.getpid(), flush=True)
while (received := signal.sigwait(awaited)) != signal.SIGTERM:
    print(received.name, flush=True)
