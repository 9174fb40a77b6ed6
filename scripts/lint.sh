#!/usr/bin/env bash
# Runs the linters. It needs the set-up and the build folder of scripts/test.sh --all.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH="$PWD/.venv/bin:$PATH"

ruff check --quiet
ruff format --quiet --check
mypy
.venv/runtimes/bin/actionlint
python scripts/lint_unwinding.py
git ls-files -z '*.hpp' '*.cpp' ':!single_include' | xargs -0 clang-format --dry-run --Werror

python_includes=-isystem$(python -c 'import sysconfig; print(sysconfig.get_path("include"))')
# clang-tidy spends its time in the headers, so the sources of one program go in together.
joined=$(mktemp -d)
trap 'rm -r "$joined"' EXIT
as_includes() { git ls-files "$@" | sed 's|.*|#include "&"  // NOLINT(*-suspicious-include)|'; }
# stb_image.cpp holds no code of ours. Two examples need other headers, and come last.
as_includes 'tools/command/*.cpp' ':!tools/command/stb_image.cpp' > "$joined/command.cpp"
as_includes 'tests/*_test.cpp' > "$joined/unit.cpp"
# shellcheck disable=SC2046,SC2086
(ls "$joined"/* && git ls-files '*.cpp' ':!tools/command' ':!tests/*_test.cpp' ':!examples/cortex_m' \
  ':!examples/classify') |
  xargs -P "$(nproc)" -I{} clang-tidy --quiet --config-file=.clang-tidy {} -- -std=c++17 -I. \
    -Iinclude -Itools/command -Itests/harness -Wcomma -DDIGITS='""' \
    $(pkg-config --cflags-only-I stb minizip | sed 's/-I/-isystem/g') $python_includes
arm_includes=$(arm-none-eabi-g++ -xc++ -E -v /dev/null 2>&1 | sed -n 's/^ \(\/[^ ]*\)$/-isystem\1/p')
# shellcheck disable=SC2086
clang-tidy --quiet examples/cortex_m/main.cpp -- --target=arm-none-eabi -mcpu=cortex-m7 -std=c++17 \
  -fno-exceptions -Iinclude $arm_includes -idirafter /usr/include
firmware=$joined/firmware
mkdir "$firmware"
python examples/digits/train.py "$firmware/samples.npz"
build/onnx2lite examples/digits/digits.onnx --quiet -o /dev/null --target micro --quantize int8 \
  --calibration "$firmware/samples.npz" --input-type int8 --output-type int8 \
  --emit-c "$firmware/digits.cc" --self-test
PYTHONPATH=tests python -c "import harness.firmware as f; f.write_headers(f.Path('$firmware'))"
clang-tidy --quiet examples/classify/main.cpp -- -std=c++17 -isystem"$firmware"
