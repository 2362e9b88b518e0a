name: correlator
description: Runs your agent's tests under correlator, and fails on a stale trace context.

inputs:
  run:
    description: The shell command that runs the tests.
    required: true
  fail-on:
    description: The least level of a finding that fails the step, which is confirmed, suspected or notice.
    default: confirmed
  baseline:
    description: A file from --write-baseline. Only the findings that it does not list fail the step.
  config:
    description: A configuration file.
  options:
    description: More options for `correlator run`, with spaces between them.
  binary:
    description: The correlator to use. The default is the one on PATH, or else one that the action builds.
  output-directory:
    description: Where the reports go.
    default: correlator-results

outputs:
  junit:
    description: The path of the JUnit XML.
    value: ${{ steps.correlator.outputs.junit }}
  sarif:
    description: The path of the SARIF file.
    value: ${{ steps.correlator.outputs.sarif }}
  html:
    description: The path of the HTML report.
    value: ${{ steps.correlator.outputs.html }}

runs:
  using: composite
  steps:
    - id: correlator
      shell: bash
      # The inputs go through variables, so that none can become part of the script.
      env:
        INPUT_RUN: ${{ inputs.run }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_OPTIONS: ${{ inputs.options }}
        INPUT_BINARY: ${{ inputs.binary }}
        INPUT_OUTPUT_DIRECTORY: ${{ inputs.output-directory }}
      run: exec bash "$GITHUB_ACTION_PATH/packaging/action/run.sh"
