#!/usr/bin/env bash
# Builds the command and runs the quick tests. With --all first, it also builds and runs those
# marked `full`: cross compilers, the browser, the GPU and old runtimes too. The rest goes to pytest.
if [[ ${1:-} == --all ]]; then
  shift
  source "$(dirname "$0")/setup.sh" --all
  # The wheel and the static command then find the objects of this build in the cache.
  export CCACHE_IGNOREOPTIONS=-Werror
  meson setup --reconfigure build -Dtests=true -Dwerror=true > /dev/null
  meson compile -C build
  pytest --numprocesses auto --dist loadgroup "$@"
else
  source "$(dirname "$0")/setup.sh" --tests
  meson setup --reconfigure build -Dtests=false > /dev/null
  meson compile -C build
  ONNX2LITE_CPU_ONLY=1 pytest --numprocesses auto -m 'not full' "$@"
fi
