// Operators that quantize their input at run time, and the integer products that follow them.
#pragma once

#include "onnx2lite/ops/convolution.hpp"
#include "onnx2lite/ops/quantize.hpp"
#include "onnx2lite/primitives/matmul.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Lets the operators of this node become hybrid kernels.
inline void allow_hybrid(const Call& call) { call.graph.builder.origin->is_dynamic = true; }

namespace integer_products {

/// Floats hold whole numbers up to this.
inline constexpr int64_t kLargestSum = 1 << 24;
/// So many products of one bit and one weight stay below that.
inline constexpr int64_t kMostTerms = kLargestSum / 2 / 255;

using Linear = FunctionRef<Value(Value, Value)>;

/// The sum of `of_digit` over the digits of numbers below 256 in size, each times its unit.
inline Value by_digits(Value x, int base, FunctionRef<Value(Value)> of_digit) {
  Value total = dim_scalar(x.graph(), 0);
  for (int unit = 1; unit < 256; unit *= base) {
    const Value higher = unit * base < 256 ? floor(x * (1.0 / base)) : Value();
    total = total + of_digit(higher ? x - higher * base : x) * unit;
    x = higher;
  }
  return total;
}

/// The bases in which the input and the weights are split into digits.
struct Bases {
  int input = 256;
  int weights = 256;
};

/// A long sum takes the input a few bits at a time, and one of open length the weights too.
inline Bases bases_for_float32(Dim terms) {
  if (!surely_at_most(terms, kMostTerms)) return {16, 4};
  int base = 256;
  while (!surely_at_most(terms * base * 255, kLargestSum)) base = base == 256 ? 16 : base / 2;
  return {base, 256};
}

/// Digits so small that float16 holds every sum. That takes up to 64 matrix products instead of
/// one, which Options::allow_narrowing avoids.
inline Bases bases_for_half(Graph& graph, Dim terms) {
  for (Bases bases; bases.input > 1 && !graph.options().allow_narrowing;) {
    if (surely_at_most(terms * bases.input * bases.weights, kLargestWholeHalf)) return bases;
    (bases.input >= bases.weights ? bases.input : bases.weights) /= 2;
  }
  require_sums_in_float32(graph);
  return bases_for_float32(terms);
}

/// `linear` of whole numbers as int32, with `terms` products in each sum.
inline Value in_digits(Value x, Value weights, Dim terms, Bases bases, Linear linear) {
  const Value sums = by_digits(x, bases.input, [&](Value digit) {
    return by_digits(weights, bases.weights,
                     [&](Value part) { return cast(linear(digit, part), Type::Int32); });
  });
  // Where an open sum is too long even for those digits, a division by 0 makes the call fail.
  const Dim is_exact = one_if_less(terms, kLargestSum / bases.input / (bases.weights - 1) + 1);
  return is_exact == 1 ? sums : floor_div(sums, is_exact);
}

/// Where the operands of a product have their zero points, and the channels that it sums over.
struct OperandAxes {
  int64_t zero_points;
  int summed;
};

}  // namespace integer_products

/// `linear` of 8-bit input 0 and weights 1, less their zero points, exactly. Each sum has `taps`
/// products for each channel. One that is too long for floats is cut into pieces.
inline Value integer_product(const Call& call, Dim taps, integer_products::OperandAxes input_axes,
                             integer_products::OperandAxes weight_axes,
                             integer_products::Linear linear) {
  using integer_products::kMostTerms;
  Graph& graph = call.graph;
  const Value one = scalar(graph, Type::Float32, 1);
  const Value x = call.input(0, input_axes.summed + 1);
  const Value weights = dequantize_linear(call, call.input(1),
                                          {one, call.optional_input(3), weight_axes.zero_points});
  const Value steps = cast(x, Type::Float32) - Scaling{one, {}, input_axes.zero_points}.spread_over(
                                                   call, call.optional_input(2), x);
  const Dim channels = weights.dim(weight_axes.summed);
  const Node* source = x.made_by(Builtin::IntegerProduct);
  const bool may_be_hybrid =
      source && source->input(3) == call.optional_input(2) && is_encoded(weights);
  const auto exactly = [&](Value a, Value b, Dim terms) {
    using namespace integer_products;
    const bool is_half = may_compute_in_half(graph) && !may_be_hybrid;
    return in_digits(a, b, terms, is_half ? bases_for_half(graph, terms) : bases_for_float32(terms),
                     linear);
  };
  Value total = dim_scalar(graph, 0);
  if (surely_less(kMostTerms, channels * taps)) {
    const bool can_split =
        channels.is_known() && !surely_differ(x.dim(input_axes.summed), channels);
    if (!can_split || !surely_at_most(taps, kMostTerms))
      call.unsupported({"sums of ", channels * taps, " products cannot be exact here; at most ",
                        kMostTerms, " can"});
    const int64_t piece = kMostTerms / bounds_of(taps).high;
    for (int64_t first = 0; first < channels.number(); first += piece) {
      const int64_t count = std::min(piece, channels.number() - first);
      total = total + exactly(slice_axis(steps, input_axes.summed, first, count),
                              slice_axis(weights, weight_axes.summed, first, count), taps * count);
    }
  } else {
    total = exactly(steps, weights, channels * taps);
  }
  if (!may_be_hybrid) return total;
  allow_hybrid(call);
  return emit(kIntegerProduct, {total, linear(source->inputs[1], weights), source->inputs[2]},
              *total);
}

namespace ops {

struct DynamicQuantizeLinear {
  static constexpr OpInfo info{"DynamicQuantizeLinear", 11, "", "REDUCE_MAX REDUCE_MIN ROUND"};
  static void build(Call& call) {
    const Value x = call.input(0);
    const Value low = minimum(reshape(reduce_min(x, all_axes(x.rank())), {}), 0);
    const Value range = maximum(reshape(reduce_max(x, all_axes(x.rank())), {}), 0) - low;
    const Value scale = select(equal(range, 0), 1, range / 255);
    const Value zero_point = cast(clamp(round(-low / scale), 0, 255), Type::Uint8);
    const Value y = quantize_linear(call, x, {scale, zero_point}, Type::Uint8);
    call.set_output(0, y->constant ? y : emit(kIntegerProduct, {y, x, scale, zero_point}, *y));
    call.set_output(1, scale);
    call.set_output(2, zero_point);
  }
};

struct MatMulInteger {
  static constexpr OpInfo info{"MatMulInteger", 10, "", "FULLY_CONNECTED BATCH_MATMUL"};
  static Value build(Call& call) {
    return integer_product(call, 1, {-2, call.input(0, 1).rank() - 1},
                           {-1, std::max(call.input(1, 1).rank() - 2, 0)},
                           [](Value x, Value weights) { return matmul(x, weights); });
  }
};

struct ConvInteger {
  static constexpr OpInfo info{"ConvInteger", 10, kConvAttributes, "CONV_2D DEPTHWISE_CONV_2D"};
  static Value build(Call& call) {
    return integer_product(call, product(call.input(1, 3).shape().from(2)), {1, 1}, {0, 1},
                           [&](Value x, Value weights) { return convolve(call, x, weights, {}); });
  }
};

}  // namespace ops

ONNX2LITE_DETAIL_END
