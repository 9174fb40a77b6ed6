// The range of a tensor's values, and the grid of integers that covers one.
#pragma once

#include "onnx2lite/ir/operands.hpp"
#include "onnx2lite/primitives/convolution.hpp"
#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/quantization/weights.hpp"
#include "onnx2lite/support/range.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The reals that a quantized type stands for.
struct Grid {
  Type type = Type::Undefined;
  const Quantization* quantization = nullptr;

  static Grid of(Value x) { return {x.type(), x->quantization}; }

  /// It includes 0. int16 kernels take no zero point.
  static Grid covering(Arena& arena, Range range, Type type) {
    range = range.with(0);
    if (type == Type::Int16)
      return {type,
              per_tensor(arena, static_cast<float>(std::max(range.magnitude() / 32767, 1e-12)), 0)};
    const auto scale = static_cast<float>(std::max((range.high - range.low) / 255, 1e-12));
    return {type, per_tensor(arena, scale,
                             static_cast<int32_t>(
                                 quantized_number(-range.low, scale, lowest_integer(type), type)))};
  }

  explicit operator bool() const { return quantization != nullptr; }
  bool operator==(const Grid& other) const {
    return type == other.type && same_quantization(quantization, other.quantization);
  }

  double scale() const { return quantization->scales[0]; }
  int32_t zero_point() const { return quantization->zero_points[0]; }
  Range range() const {
    return {static_cast<double>(lowest_integer(type) - zero_point()) * scale(),
            static_cast<double>(highest_integer(type) - zero_point()) * scale()};
  }

  /// The same reals as int8 or uint8.
  Grid as(Arena& arena, Type other) const {
    if (type == other || size_of(type) != 1) return *this;
    return {other, per_tensor(arena, quantization->scales[0],
                              zero_point() + (other == Type::Int8 ? -128 : 128))};
  }
};

/// Measures ranges by running the graph. See calibration.hpp.
class Calibrator {
 public:
  /// Fills in the range of each float tensor, by its id, for a grid of so many steps. It may also
  /// adjust the biases.
  virtual void measure(Graph& graph, Span<Range> ranges, int steps) = 0;

 protected:
  ~Calibrator() = default;
};

inline Range range_of_constant(Value x) {
  Range range;
  for_each_weight(flatten(x), 0,
                  [&](int64_t, int64_t, float number) { range = range.with(number); });
  return range;
}

inline Range activated(Range range, Activation activation) {
  if (activation == Activation::None || !range.is_known()) return range;
  const double low = activation == Activation::ReluN1To1 ? -1 : 0;
  const double high = activation == Activation::Relu    ? HUGE_VAL
                      : activation == Activation::Relu6 ? 6
                                                        : 1;
  return {std::clamp(range.low, low, high), std::clamp(range.high, low, high)};
}

/// Interval arithmetic: what a node can give, from what its operands can be.
inline Range bound_of(const Node& node, FunctionRef<Range(Value)> range_of) {
  const Range a = range_of(data_of(node));
  Range result;
  if (const std::optional<Weighted> at = weighted(node)) {
    const Range x = range_of(node.inputs[at->data]).with(0);
    const Value bias = node.input(at->bias);
    if (!range_of(node.inputs[at->data]).is_known() || !node.inputs[at->weights].is_constant() ||
        (bias && !bias.is_constant()))
      return {};
    const Span<Range> sums = node.graph().arena.array(node.output().dim(-1).number(), Range{0, 0});
    if (bias)
      for_each_weight(bias, 0, [&](int64_t, int64_t channel, float number) {
        sums[channel] = {number, number};
      });
    for_each_weight(node.inputs[at->weights], at->channel_axis,
                    [&](int64_t, int64_t channel, float w) {
                      sums[channel] = {sums[channel].low + std::min(w * x.low, w * x.high),
                                       sums[channel].high + std::max(w * x.low, w * x.high)};
                    });
    for (const Range& sum : sums) result = result.with(sum);
  } else if (node.is(Builtin::Softmax) || node.is(Builtin::Logistic)) {
    result = {0, 1};
  } else if (!a.is_known()) {
    return {};
  } else if (const ElementRule* rule = node.primitive->element; rule && rule->real) {
    const double option = node.options.empty() ? 0 : node.options[0].real();
    const Range b = node.inputs.size() > 1 ? range_of(node.inputs[1]) : Range{option, option};
    constexpr int kSamples = 255;
    for (int i = 0; b.is_known() && i <= kSamples; ++i) {
      for (const double other : {b.low, b.high})
        result = result.with(rule->real(a.low + (a.high - a.low) * i / kSamples, other));
    }
  } else if (is_any_of(node, {Builtin::Sum, Builtin::BatchMatMul})) {
    const Dim terms = node.is(Builtin::Sum) ? floor_div(node.inputs[0].size(), node.output().size())
                                            : node.inputs[0].dim(-1);
    const double most = a.magnitude() *
                        (node.is(Builtin::Sum) ? 1 : range_of(node.inputs[1]).magnitude()) *
                        static_cast<double>(bounds_of(terms).high);
    result = {-most, most};
  } else if (node.primitive->has(Primitive::kMovesData) ||
             is_any_of(node, {Builtin::Mean, Builtin::AveragePool2D, Builtin::MaxPool2D,
                              Builtin::ReduceMax, Builtin::ReduceMin, Builtin::ResizeBilinear,
                              Builtin::ResizeNearestNeighbor})) {
    result = a;
    for (int i = 1; node.is(Builtin::Concatenation) && i < node.inputs.size(); ++i)
      result = range_of(node.inputs[i]).is_known() ? result.with(range_of(node.inputs[i]))
                                                   : Range{-HUGE_VAL, HUGE_VAL};
  }
  return activated(result, node.activation());
}

ONNX2LITE_DETAIL_END
