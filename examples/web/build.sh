#!/bin/sh
# Builds the page into OUT, with Debian's emscripten, libflatbuffers-dev, nlohmann-json3-dev,
# esbuild and node-jszip.
#   python3 -m http.server --directory OUT
set -eu
here=$(dirname "$0")
out=${1:?usage: build.sh OUT}
headers=$(mktemp -d)
trap 'rm -r "$headers"' EXIT
ln -s /usr/include/flatbuffers /usr/include/nlohmann "$headers"
mkdir -p "$out"
# Where Debian has the modules that emscripten needs, for a Node.js from elsewhere.
export NODE_PATH="${NODE_PATH:-/usr/share/nodejs}"
em++ -std=c++17 -Oz -DNDEBUG -fno-exceptions -fno-rtti -I"$here/../../include" -isystem "$headers" \
  -s ENVIRONMENT=worker -s MODULARIZE=1 -s EXPORT_NAME=loadConverter -s FILESYSTEM=0 \
  -s ALLOW_MEMORY_GROWTH=1 -s EXPORTED_FUNCTIONS=_forget_files,_add_file,_convert_file \
  -s EXPORTED_RUNTIME_METHODS=ccall --no-entry "$here/converter.cpp" -o "$out/converter.js"
esbuild /usr/share/nodejs/jszip/lib/index.js --bundle --minify --log-level=warning \
  --platform=neutral --main-fields=main --external:readable-stream --format=iife \
  --global-name=JSZip --outfile="$out/jszip.js"
cp "$here/index.html" "$here/page.js" "$here/worker.js" "$out"
