#!/usr/bin/env bash
# Builds everything and runs the tests. The arguments go to pytest.
source "$(dirname "$0")/setup.sh" --tests
meson setup --reconfigure build -Dtests=true -Dwerror=true > /dev/null
meson compile -C build
pytest --numprocesses auto --dist loadgroup "$@"
