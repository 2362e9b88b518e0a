"""Prints "ready", and exits with 40 plus the number of the first signal that it receives."""

import signal
import sys

# A shell would not do: it cannot trap a signal that was ignored when it started, as under nohup.
awaited = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
print("ready", flush=True)
sys.exit(40 + signal.sigwait(awaited))
