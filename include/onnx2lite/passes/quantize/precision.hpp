// Which nodes stay float, and why.
#pragma once

#include "onnx2lite/ir/graph.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Whether its weights are to stay as they are, too.
inline bool is_kept_float(const Node& node) {
  return node.precision == Precision::KeptFloat || node.precision == Precision::Sensitive ||
         node.precision == Precision::Exact;
}

/// Null unless the options or its builder keep the node float.
inline const char* reason_to_keep_float(const Node& node) {
  const Options& options = node.graph().options();
  if (node.precision == Precision::KeptFloat) return "--keep-float or --audio asks for it";
  if (node.precision == Precision::Sensitive) return "on the samples, rounding it costs too much";
  if (node.precision == Precision::Exact)
    return "an index, a size, an angle or a comparison depends on it";
  const bool spares_delicate = needs_calibration(options.quantize) && !options.integer_only;
  if (node.precision == Precision::Delicate && spares_delicate)
    return "it is composed of steps that lose too much in integers; --integer-only quantizes them";
  return nullptr;
}

/// A transpose follows its neighbours, since the layout put it there and not the model.
inline bool stays_float(const Node& node) {
  return node.primitive->axes != AxisRule::Transpose &&
         (node.lacks_integer_form || reason_to_keep_float(node));
}

/// A transpose keeps its own reason, which says why it is there.
inline void keep_float_because(Node& node, const char* reason) {
  if (node.is(Builtin::Transpose)) return;
  node.lacks_integer_form = true;
  node.reason = reason;
}

/// For messages and the report.
inline const char* why_float(const Node& node) {
  if (stays_float(node)) return node.lacks_integer_form ? node.reason : reason_to_keep_float(node);
  return node.is(Builtin::Dequantize) ? "it hands floats to an output or a float operator"
                                      : "its input is not quantized";
}

ONNX2LITE_DETAIL_END
