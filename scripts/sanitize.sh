#!/usr/bin/env bash
# Runs the tests that drive the converter, and a short fuzz, under ASan and UBSan. It needs the
# set-up of scripts/test.sh --all. The arguments go to pytest.
set -euo pipefail
shopt -s globstar
cd "$(dirname "$0")/.."
PATH="$PWD/.venv/bin:$PATH"

# Tracing each comparison for the fuzzer would make calibration several times as slow.
coverage='-fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp,stack-depth'
# Sources that are compiled together share the work on the headers. A program at a fixed address
# need not relocate the sanitizers' tables, which takes a third of a short run.
CXX=${CXX:-clang++} meson setup --reconfigure build-sanitized -Dtests=true -Dfuzz=true -Doptimization=1 \
  -Dunity=on -Dunity_size=21 -Db_sanitize=address,undefined -Db_lundef=false -Db_staticpic=false -Dcpp_link_args=-no-pie \
  -Dcpp_args="-fno-pie -gline-tables-only -fno-sanitize-recover=all $coverage" > /dev/null
meson compile -C build-sanitized onnx2lite unit unit_without_exceptions fuzz_models fuzz_command
export ONNX2LITE=$PWD/build-sanitized/onnx2lite ASAN_OPTIONS=exitcode=99 UBSAN_OPTIONS=exitcode=99
# The longest come first, so that no core waits at the end.
pytest --numprocesses auto --dist loadgroup -m 'not full or sanitized' tests/fuzz/check_fuzzer.py \
  tests/test_units.py tests/*/**/test_*.py "$@"
