#!/usr/bin/env bash
# The one step of the GitHub Action. action.yml says what each input means.
set -euo pipefail

if [[ -z $INPUT_RUN ]]; then
    echo "::error::the input 'run' is empty; give it the command that runs your tests"
    exit 2
fi

binary=${INPUT_BINARY:-$(command -v correlator || true)}
if [[ -z $binary ]]; then
    binary=$(cd "$GITHUB_ACTION_PATH" && cargo xtask build | tail -n 1)
fi

results=$INPUT_OUTPUT_DIRECTORY
mkdir -p -- "$results"
junit=$results/junit.xml sarif=$results/correlator.sarif html=$results/report.html
options=("--fail-on=$INPUT_FAIL_ON" "--junit=$junit" "--sarif=$sarif" "--html=$html")
[[ -z $INPUT_BASELINE ]] || options+=("--baseline=$INPUT_BASELINE")
[[ -z $INPUT_CONFIG ]] || options+=("--config=$INPUT_CONFIG")
# This ends at the end of its input, which `read` calls a failure.
read -r -d '' -a more <<<"$INPUT_OPTIONS" || true

# Other steps' summaries are not ours to replace, and an earlier run's must not pass for this one's.
summary=$(mktemp)
trap 'rm -f "$summary"' EXIT

code=0
"$binary" run "${options[@]}" "${more[@]}" "--markdown=$summary" -- bash -eo pipefail -c "$INPUT_RUN" || code=$?

if [[ -s $summary ]]; then
    cat "$summary" >>"$GITHUB_STEP_SUMMARY"
    printf '%s\n' "junit=$junit" "sarif=$sarif" "html=$html" >>"$GITHUB_OUTPUT"
fi
exit "$code"
