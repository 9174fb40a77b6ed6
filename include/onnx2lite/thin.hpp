// convert() without its code, for a program that compiles that once: in the one file that has
// ONNX2LITE_IMPLEMENT. See docs/cpp.md.
#pragma once

#include "onnx2lite/api/options.hpp"
#include "onnx2lite/api/result.hpp"
#include "onnx2lite/api/sink.hpp"

/// If the linker misses it, no file has ONNX2LITE_IMPLEMENT.
onnx2lite::Result<onnx2lite::Model> onnx2lite_implementation(onnx2lite::Bytes model,
                                                             onnx2lite::Sink* sink,
                                                             const onnx2lite::Options& options);

namespace onnx2lite {

/// As in convert.hpp, with the operators and passes that ONNX2LITE_IMPLEMENT names.
inline Result<Model> convert(Bytes model, const Options& options = default_options()) {
  return onnx2lite_implementation(model, nullptr, options);
}

inline Result<Model> convert(Bytes model, Sink& sink, const Options& options = default_options()) {
  return onnx2lite_implementation(model, &sink, options);
}

}  // namespace onnx2lite
