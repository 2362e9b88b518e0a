"""Runs a command twice in a row under one `traceparent`, as a supervisor restarts a worker."""

import argparse
import json
import os
import subprocess

from messages import traceparent

parser = argparse.ArgumentParser()
parser.add_argument("--first", required=True, help="the tracestate of the first run")
parser.add_argument("--second", default="", help="the tracestate of the second run")
parser.add_argument("--privately", action="store_true", help="use JOB_CONTEXT, not the standard variables")
parser.add_argument("command", nargs="+")
options = parser.parse_args()

for tracestate in [options.first, options.second]:
    context = {"traceparent": traceparent(1)} | ({"tracestate": tracestate} if tracestate else {})
    if options.privately:
        variables = {"JOB_CONTEXT": json.dumps(context)}
    else:
        variables = {key.upper(): value for key, value in context.items()}
    subprocess.run(options.command, env=os.environ | variables, check=True)
