#!/usr/bin/env bash
# Installs what building needs on Debian, or with --tests what the tests need too. Source it to get
# the tools on the PATH.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

packages=(g++ ninja-build pkg-config python3-venv libflatbuffers-dev nlohmann-json3-dev libcli11-dev
  libstb-dev zlib1g-dev)
wheels=('meson>=1.3')
if [[ ${1:-} == --tests ]]; then
  packages+=(doctest-dev python3-dev git cmake ccache clang clang-format clang-tidy libclang-rt-dev
    libc++-dev libc++abi-dev gcc-arm-none-eabi libnewlib-arm-none-eabi libstdc++-arm-none-eabi-newlib
    qemu-system-arm g++-aarch64-linux-gnu g++-mingw-w64-x86-64-posix
    libz-mingw-w64-dev chromium)
  wheels+=(-r tests/requirements.txt)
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
if [[ ${1:-} == --tests && ! -d .venv/older-onnx ]]; then
  .venv/bin/pip install --quiet --disable-pip-version-check --no-deps --no-compile \
    --target .venv/older-onnx onnx==1.20.1
fi
export PATH="$PWD/.venv/bin:$PATH"
