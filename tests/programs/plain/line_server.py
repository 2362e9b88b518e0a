"""An MCP server on standard input and output, whatever they are. The argument names a style of I/O."""

import sys

from lines import STYLES
from messages import reply_to

lines = STYLES[sys.argv[1]](0, 1)
for message in lines:
    if reply := reply_to(message):
        lines.send(reply)
