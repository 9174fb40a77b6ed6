// uint16, and int16 with a zero point, as the symmetric int16 that TFLite's kernels take
// (kernels/quantize.cc, dequantize.cc, conv.cc and the rest). For Options::integer_only.
#pragma once

#include "onnx2lite/primitives/quantize.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Symmetric int16 reaches as far on both sides of 0 as the model's type does on its longer one.
/// That takes a step of up to twice the model's, so rounding errs by at most one of those.
class SymmetricInt16 {
 public:
  SymmetricInt16(Type type, float scale, int32_t zero_point)
      : type_(type),
        scale_(scale),
        zero_point_(zero_point),
        lowest_(static_cast<int32_t>(lowest_integer(type)) - zero_point),
        highest_(static_cast<int32_t>(highest_integer(type)) - zero_point),
        step_((std::max(-lowest_, highest_ + 1) + 1) / 2) {}

  bool is_coarser() const { return step_ > kModelStep; }

  /// The model's integers. A DequantizeLinear looks through them, so they are rarely computed.
  Value quantized(Value x) const {
    const Quantization* symmetric = quantization(x.graph());
    return as_model_integers(quantize(saturated(x, symmetric), Type::Int16, symmetric));
  }

  Value dequantized(Value x) const {
    const Value source = symmetric_source(x);
    return dequantize(relabel(source ? source : as_symmetric_integers(x), quantization(x.graph())));
  }

  /// What quantized() made `x` of, or null.
  Value symmetric_source(Value x) const {
    constexpr int kLongestConversion = 10;
    Value source = x;
    for (int i = 0; i < kLongestConversion && source->producer && !is_quantized(source); ++i)
      source = source->producer->data();
    const bool is_symmetric = is_quantized(source) && source.type() == Type::Int16;
    return is_symmetric && as_model_integers(source) == x ? source : Value();
  }

 private:
  /// The unit of step_. With it, the conversions just fit int32.
  static constexpr int32_t kModelStep = 16384;

  const Quantization* quantization(Graph& graph) const {
    return per_tensor(graph.arena, static_cast<float>(scale_ * step_ / kModelStep), 0);
  }

  /// The bounds of the clamp that `x` has come from, if it has only been moved or pooled since.
  static Range earlier_clamp(Value x, const Quantization* symmetric) {
    constexpr int kDeepest = 32;
    for (int depth = 0; depth < kDeepest && x->producer; ++depth) {
      const Node& node = *x->producer;
      if (node.is(Builtin::Relu)) return {0, HUGE_VAL};
      if (is_any_of(node, {Builtin::Maximum, Builtin::Minimum})) {
        const std::optional<double> bound = uniform_number(node.rhs());
        if (!bound) break;
        return node.is(Builtin::Maximum) ? Range{*bound, HUGE_VAL} : Range{-HUGE_VAL, *bound};
      }
      const bool picks_from_one = (only_selects(node) || node.has(Trait::kAverages)) &&
                                  !node.is(Builtin::PadV2) && carries_data(node, 0) &&
                                  (node.inputs.size() == 1 || !carries_data(node, 1));
      const bool rounds_alike =
          node.is(Builtin::Quantize) && same_quantization(x->quantization, symmetric);
      if (!picks_from_one && !rounds_alike && !node.is(Builtin::Dequantize)) break;
      x = node.data();
    }
    return kAllValues;
  }

  /// The shorter side needs a clamp where the model saturates. Quantizers drop a Relu for that.
  Value saturated(Value x, const Quantization* symmetric) const {
    Range bounds = kAllValues;
    if (2 * step_ + lowest_ > 1) bounds.low = static_cast<float>(lowest_ * scale_);
    if (2 * step_ - highest_ > 3) bounds.high = static_cast<float>(highest_ * scale_);
    if (bounds.low == 0 && is_never_negative(x)) bounds.low = -HUGE_VAL;
    return earlier_clamp(x, symmetric).lies_within(bounds) ? x : clamp(x, bounds.low, bounds.high);
  }

  // Both conversions round to the nearest. DIV truncates, so their dividends are kept positive.

  Value as_model_integers(Value symmetric) const {
    const Value integers = cast(relabel(symmetric, nullptr), Type::Int32);
    const Value shifted = (integers * step_ + (65536 * kModelStep + kModelStep / 2)) / kModelStep;
    return cast(clamp(shifted + (zero_point_ - 65536), static_cast<double>(lowest_integer(type_)),
                      static_cast<double>(highest_integer(type_))),
                type_);
  }

  Value as_symmetric_integers(Value x) const {
    const int32_t rounding = (step_ - 1) / 2;
    const Value steps = cast(x, Type::Int32) - zero_point_;
    return cast((steps * kModelStep + (32768 * step_ + rounding)) / step_ - 32768, Type::Int16);
  }

  Type type_;
  double scale_;
  int32_t zero_point_;
  int32_t lowest_;  ///< In the model's steps from 0, as is the highest.
  int32_t highest_;
  int32_t step_;
};

ONNX2LITE_DETAIL_END
