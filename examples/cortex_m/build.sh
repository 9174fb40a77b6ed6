#!/bin/sh
# Builds OUT/converter.elf. FLATBUFFERS names the folder flatbuffers/ with the headers.
#   qemu-system-arm -M mps2-an500 -nographic -semihosting -kernel OUT/converter.elf
set -eu
here=$(dirname "$0")
out=${1:?usage: build.sh OUT}
mkdir -p "$out/include"
ln -sfn "${FLATBUFFERS:-/usr/include/flatbuffers}" "$out/include/flatbuffers"
arm-none-eabi-g++ -std=c++17 -Os -fwhole-program -DNDEBUG -mcpu=cortex-m7 -mfloat-abi=hard -mfpu=fpv5-d16 \
  -fno-exceptions -fno-rtti -fno-threadsafe-statics -ffunction-sections -fdata-sections -Wno-psabi \
  -I"$here/../../single_include" -I"$out/include" -Wa,-I"$here/../digits" \
  --specs=nano.specs --specs=nosys.specs -nostartfiles -T"$here/board.ld" -Wl,--gc-sections \
  "$here/main.cpp" -o "$out/converter.elf"
