// A model as source for firmware.
#pragma once

#include <string>
#include <string_view>

#include "files.hpp"
#include "onnx2lite/api/result.hpp"

namespace onnx2lite::command {

struct SelfTest;

/// The firmware's header and source both begin with it.
inline constexpr std::string_view kFirmwareMark = "// Written by onnx2lite.";

struct FirmwareSources {
  std::string header;
  std::string source;
};

/// Fails if the source could not include a header of that name.
void check_source_name(const Path& source);

/// In C if the name of `source` ends in .c, and else in C++. `test` may be null.
FirmwareSources firmware_sources(const Model& model, const Path& source, const SelfTest* test);

}  // namespace onnx2lite::command
