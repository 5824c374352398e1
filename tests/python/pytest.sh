#!/usr/bin/env bash
# Runs pytest under Bazel. ./dev sets the two ALEATOR_ variables.
export PYTHONPATH=$PWD/python/site:${ALEATOR_PYTHON_PACKAGES:?run the tests with ./dev test}
export PYTHONDONTWRITEBYTECODE=1 OMP_NUM_THREADS=1 HOME=$TEST_TMPDIR
# Paddle frees its copy of this one twice at exit.
unset TEST_TMPDIR
"${ALEATOR_SDK:?}/bin/python" -m pytest -q -p no:cacheprovider --junitxml="$XML_OUTPUT_FILE" "$@"
status=$?
# pytest's 5 means that no test ran. Without the extras, a file that needs them skips itself whole.
[[ $status == 5 && -z ${ALEATOR_DOT:-} ]] && grep -q "<skipped" "$XML_OUTPUT_FILE" && status=0
exit $status
