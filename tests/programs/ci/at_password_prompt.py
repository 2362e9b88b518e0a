"""Runs a command on a terminal, and types the password if it is asked for. Prints all that it wrote."""

import contextlib
import os
import pty
import sys

password, *command = sys.argv[1:]
pid, terminal = pty.fork()
if pid == 0:
    os.execvp(command[0], command)
written = b""
# A terminal whose other side has closed gives an error, and no end of file.
with contextlib.suppress(OSError):
    while chunk := os.read(terminal, 65536):
        written += chunk
        if written.endswith(b"Password for nobody: "):
            os.write(terminal, f"{password}\n".encode())
print(written.decode())
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
