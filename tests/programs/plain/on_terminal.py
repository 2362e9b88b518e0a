"""Runs a command on a terminal until it shows TEXT, and presses Ctrl-C.

Prints "ready" once it shows "watching". At the end prints, as JSON, all that it wrote, and the
lines that were on the screen before the key and after the exit.
"""

import json
import os
import pty
import re
import sys
import termios

text, *command = sys.argv[1:]
pid, terminal = pty.fork()
if pid == 0:
    termios.tcsetwinsize(0, (50, 120))
    os.execv(command[0], command)
written = bytearray()


def screen():
    lines = []
    for raw in re.sub("\x1b\\[[0-9;]*m", "", written.decode(errors="replace")).split("\n"):
        line = ""
        for part in raw.split("\r"):
            line = part + line[len(part) :]
        lines.append(line.rstrip())
    return lines


def read_until(wanted):
    while not any(wanted in line for line in screen()):
        written.extend(os.read(terminal, 65536))


read_until("watching")
print("ready", flush=True)
read_until(text)
before = screen()
os.write(terminal, b"\x03")
read_until("calls seen")
_, status = os.waitpid(pid, 0)
print(json.dumps({"written": written.decode(), "before": before, "after": screen()}))
sys.exit(os.waitstatus_to_exitcode(status))
