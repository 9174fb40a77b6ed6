#!/usr/bin/env bash
# Installs what building needs on Debian; with --tests also what the converter's own tests need, and
# with --all what every test and linter does. Source it to get the tools on the PATH.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
tier=${1:-}

packages=(g++ ninja-build pkg-config python3-venv libflatbuffers-dev nlohmann-json3-dev libcli11-dev
  libstb-dev libminizip-dev zlib1g-dev)
wheels=('meson>=1.3')
[[ $tier == --tests || $tier == --all ]] && wheels+=(-r tests/requirements.txt)
if [[ $tier == --all ]]; then
  packages+=(doctest-dev python3-dev git cmake ccache clang clang-format clang-tidy libclang-rt-dev
    libc++-dev libc++abi-dev gcc-arm-none-eabi libnewlib-arm-none-eabi libstdc++-arm-none-eabi-newlib
    qemu-system-arm qemu-user-static g++-aarch64-linux-gnu g++-mingw-w64-x86-64-posix
    libz-mingw-w64-dev chromium libvulkan1 libx11-dev arduino-core-avr emscripten esbuild node-jszip
    libegl1 libgles2 libgl1 libglib2.0-0)
  wheels+=(-r tests/requirements-all.txt)
fi

if ! dpkg-query -s "${packages[@]}" > /dev/null 2>&1; then
  as_root=()
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
    "${packages[@]}" > /dev/null
fi
[[ -d .venv ]] || python3 -m venv .venv
.venv/bin/pip install --quiet --disable-pip-version-check "${wheels[@]}"
# The current release has dropped PyTorch's cases of opset 6. An older wheel lends its data.
if [[ ($tier == --tests || $tier == --all) && ! -d .venv/older-onnx ]]; then
  .venv/bin/pip install --quiet --disable-pip-version-check --no-deps --no-compile \
    --target .venv/older-onnx onnx==1.20.1
fi
# A Vulkan driver in software for LiteRT's GPU accelerator, and the Python that old releases need.
if [[ $tier == --all && ! -d .venv/runtimes/tflite-2.14 ]]; then
  micromamba create --quiet --yes --prefix "$PWD/.venv/runtimes" --override-channels \
    --channel conda-forge mesa-lavapipe python=3.9 pip actionlint > /dev/null
  for release in 2.7 2.11 2.14; do
    .venv/runtimes/bin/pip install --quiet --disable-pip-version-check --root-user-action ignore \
      --target ".venv/runtimes/tflite-$release" "tflite-runtime==$release.0" 'numpy<1.24'
  done
fi
# LiteRT for Arm, with a Python to run under QEMU.
if [[ $tier == --all && ! -d .venv/aarch64/wheels ]]; then
  micromamba create --quiet --yes --prefix "$PWD/.venv/aarch64" --platform linux-aarch64 \
    --override-channels --channel conda-forge --no-pyc python=3.11 libstdcxx > /dev/null
  .venv/bin/pip install --quiet --disable-pip-version-check --target .venv/aarch64/wheels --no-deps \
    --python-version 3.11 --platform manylinux_2_27_aarch64 --only-binary :all: \
    $(grep -E '^(ai-edge-litert|numpy)==' tests/requirements.txt)
fi
export PATH="$PWD/.venv/bin:$PATH"
