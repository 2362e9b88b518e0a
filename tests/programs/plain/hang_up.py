"""Runs a command with a controlling terminal or without one. Its standard streams stay as they are.

detach COMMAND    becomes the command, with no terminal
attend COMMAND    starts it on a terminal, and prints its pid; a line of input closes the terminal
disown COMMAND    the same, as a background job that gets no hangup
"""

import contextlib
import fcntl
import os
import signal
import sys
import termios

mode, *command = sys.argv[1:]
for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(ignored, signal.SIG_DFL)

if mode == "detach":
    with contextlib.suppress(OSError):
        fcntl.ioctl(os.open("/dev/tty", os.O_RDONLY), termios.TIOCNOTTY)
    os.execvp(command[0], command)

master, terminal = os.openpty()
leader = os.fork()
if leader == 0:
    os.close(master)
    os.setsid()
    fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    if mode == "disown" and (job := os.fork()):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        os._exit(os.waitstatus_to_exitcode(os.waitpid(job, 0)[1]))
    if mode == "disown":
        os.setpgid(0, 0)
    print(os.getpid(), flush=True)
    os.execvp(command[0], command)
sys.stdin.readline()
os.close(master)
print("closed", flush=True)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(leader, 0)[1]))
