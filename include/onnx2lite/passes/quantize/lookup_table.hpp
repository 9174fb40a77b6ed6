// Any function of one int8 tensor is a table of 256 entries, which every runtime can look up.
#pragma once

#include "onnx2lite/passes/quantize/qparams.hpp"
#include "onnx2lite/primitives/gather.hpp"

ONNX2LITE_DETAIL_BEGIN

/// It is slower than the float kernel, so only Options::integer_only asks for it.
inline bool needs_lookup_table(const Node& node) {
  const ElementRule* rule = node.primitive->element;
  const bool is_float_function = rule && rule->real && node.output().type() == Type::Float32;
  if (!node.graph().options().integer_only || !is_float_function) return false;
  if (KernelLimits(node).takes_quantized(Type::Int8)) return false;
  const auto is_number = [](Value x) { return x.is_constant() && x.size() == 1; };
  return node.inputs.size() == 1 || (node.inputs.size() == 2 && any_of(node.inputs, is_number));
}

/// The operand that a table is looked up with. Any other is one number.
inline Value looked_up_operand(const Node& node) {
  const bool is_first_a_number = node.lhs().is_constant() && node.lhs().size() == 1;
  return is_first_a_number ? node.inputs[node.inputs.size() - 1] : node.lhs();
}

/// `x` is that operand as int8. What has no real result gives 0.
inline Value lookup_table(const Node& node, Value x, QParams qparams) {
  const Range bounds = bounds_of(node.activation());
  const Value table = tabulate(x.graph(), Type::Int8, {256}, [&](int64_t i) {
    const auto operand = [&](Value given) {
      if (!given) return 0.0;
      return given != looked_up_operand(node)
                 ? elements(given).real(0)
                 : static_cast<double>(i - 128 - zero_point_of(x)) * scale_of(x);
    };
    const double y = node.primitive->element->real(operand(node.lhs()), operand(node.input(1)));
    return quantized_number(std::isnan(y) ? 0 : std::clamp(y, bounds.low, bounds.high),
                            qparams.quantization->scales[0], qparams.zero_point(), Type::Int8);
  });
  const Value positions = emit(kCast, {x}, {Type::Int32, x.shape()}) + 128;
  return reshape(gather(relabel(table, qparams.quantization), positions, 0), node.output().shape());
}

ONNX2LITE_DETAIL_END
