// Where the caller can resize an input, other kernels take the place of those that would size their
// result only as they run.
#pragma once

#include "onnx2lite/backends/litert/early_segments.hpp"
#include "onnx2lite/backends/litert/subpixel.hpp"
#include "onnx2lite/ir/resizable.hpp"
#include "onnx2lite/passes/pass.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace passes {

/// It comes after quantization, so that the scales are those of the pinned file.
struct SubpixelConvolutions : Pass {
  static constexpr std::string_view name = "SubpixelConvolutions";

  static void run(Graph& graph) {
    if (kHasOpenSizes && is_resizable(graph)) apply_lowering(graph, &subpixel::lowered);
  }
};

struct EarlySegments : Pass {
  static constexpr std::string_view name = "EarlySegments";

  static void run(Graph& graph) {
    if (kHasOpenSizes && is_resizable(graph)) apply_lowering(graph, &early_segments::lowered);
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
