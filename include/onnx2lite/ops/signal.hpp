// Fourier transforms, windows and the mel scale.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/ir/dim_rounding.hpp"
#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/primitives/matmul.hpp"
#include "onnx2lite/primitives/pad.hpp"

ONNX2LITE_DETAIL_BEGIN

inline constexpr Primitive kRfft = describe(Builtin::Rfft2D);
inline constexpr Primitive kReal = describe(Builtin::Real);
inline constexpr Primitive kImag = describe(Builtin::Imag);

namespace fourier {

struct Complex {
  Value real;
  Value imaginary;
};

/// RFFT2D takes powers of two only (kernels/rfft2d.cc). Short transforms are faster as products.
inline bool suits_builtin(Value x) {
  const Dim length = x.dim(-1);
  const bool has_kernel =
      x.type() == Type::Float32 && !x.graph().backend().has(Flaw::Slow, Builtin::Rfft2D);
  return has_kernel && !x->constant && is_power_of_two(length) && length.number() >= 64;
}

/// The first `bins` frequencies of a real signal along the last axis.
inline Complex of_real(Value x, Dim bins) {
  Graph& graph = x.graph();
  const Dim length = x.dim(-1);
  const Value frequencies = iota(graph, bins);
  if (!suits_builtin(x)) {
    if (surely_less(46340, length))
      unsupported(graph, {"a transform of length ", length, " must be a power of two"});
    const Value turns = floor_mod(unsqueeze(iota(graph, length), 1) * frequencies, length);
    const Value angles = cast(turns, x.type()) * (-2 * kPi / dim_like(x, length));
    return {matmul(x, cos(angles)), matmul(x, sin(angles))};
  }
  const Dim half = floor_div(length, 2) + 1;
  const Dim rows = product(x.shape().first(x.rank() - 1));
  const Value spectrum = emit(kRfft, {reshape(x, {rows, 1, length}), dim_list(graph, {1, length})},
                              {Type::Complex64, {rows, 1, half}});
  const Value mirrored = minimum(frequencies, dim_scalar(graph, length) - frequencies);
  const auto part = [&](const Primitive& primitive) {
    return gather(reshape(emit(primitive, {spectrum}, {Type::Float32, spectrum.shape()}),
                          x.shape().with(x.rank() - 1, half)),
                  mirrored, x.rank() - 1);
  };
  return {part(kReal), part(kImag) * select(equal(mirrored, frequencies), 1, scalar_like(x, -1))};
}

/// `x` ends in the signal's axis and one of length 1 or 2. The result ends in the bins and 2.
inline Value transform(Value x, bool is_one_sided, bool is_inverse) {
  const int last = x.rank() - 1;
  const int64_t parts = fixed(x.dim(last));
  require(x.graph(), parts == 1 || parts == 2,
          {"the last axis must have length 1 or 2, not ", parts});
  const Dim length = x.dim(last - 1);
  const Dim bins = is_one_sided ? floor_div(length, 2) + 1 : length;
  Complex y = of_real(part_at(x, last, 0), bins);
  if (parts == 2) {
    const Complex other = of_real(is_inverse ? -part_at(x, last, 1) : part_at(x, last, 1), bins);
    y = {y.real - other.imaginary, y.imaginary + other.real};
  }
  return is_inverse ? stack({y.real, -y.imaginary}, last) / length
                    : stack({y.real, y.imaginary}, last);
}

/// The signal of the given length whose spectrum begins with `half`, which ends in the bins and 2.
inline Value real_signal(Value half, Dim length) {
  Graph& graph = half.graph();
  const int last = half.rank() - 1;
  require(graph, half.dim(last) == 2, {"the last axis must have length 2, not ", half.dim(last)});
  half = with_length(half, last - 1, floor_div(length, 2) + 1);
  const Value frequencies = iota(graph, length);
  const Value mirrored = minimum(frequencies, dim_scalar(graph, length) - frequencies);
  const auto whole = [&](int part) {
    return gather(part_at(half, last, part), mirrored, last - 1);
  };
  const Value imaginary = whole(1) * select(equal(mirrored, frequencies), 1, scalar_like(half, -1));
  const Value sums = of_real(whole(0), length).real + of_real(imaginary, length).imaginary;
  return unsqueeze(sums / length, last);
}

/// a[0] - a[1] cos(t) + a[2] cos(2t)
inline void cosine_window(Call& call, Span<const double> a) {
  Graph& graph = call.graph;
  const Dim size = maximum(call.size_input(0), 0);
  const Value period =
      dim_scalar(graph, call.flag("periodic", true) ? size : size - 1, Type::Float32);
  const Value angles = iota(graph, size, Type::Float32) * (2 * kPi / period);
  call.set_typed_output(0, cast(cos(angles) * -a[1] + cos(angles * 2) * a[2] + a[0],
                                call.type("output_datatype", Type::Float32)));
}

}  // namespace fourier

namespace ops {

struct DFT {
  static constexpr OpInfo info =
      delicate({"DFT", 17, "axis inverse onesided", "RFFT2D FULLY_CONNECTED", "a constant axis"});
  static Value build(Call& call) {
    Value x = call.input(0, 2);
    const int64_t usual = call.opset < 20 ? 1 : -2;
    const Dim given = call.optional_input(2) ? call.size_input(2) : call.integer("axis", usual);
    const int axis = call.axis(given, x.rank());
    call.require(axis < x.rank() - 1, {"the last axis holds the real and imaginary parts"});
    const bool is_inverse = call.flag("inverse");
    const bool is_one_sided = call.flag("onesided");
    const int last = x.rank() - 2;
    if (is_inverse && is_one_sided) {
      const Dim length =
          call.optional_input(1) ? maximum(call.size_input(1), 1) : (x.dim(axis) - 1) * 2;
      return move_axis(fourier::real_signal(move_axis(x, axis, last), length), last, axis);
    }
    if (call.optional_input(1)) x = with_length(x, axis, call.size_input(1));
    const Value y = fourier::transform(move_axis(x, axis, last), is_one_sided, is_inverse);
    return move_axis(y, last, axis);
  }
};

struct STFT {
  static constexpr OpInfo info =
      delicate({"STFT", 17, "onesided", "GATHER RFFT2D FULLY_CONNECTED"});
  static Value build(Call& call) {
    const Value signal =
        call.input(0, 2, 3).rank() == 2 ? unsqueeze(call.input(0), 2) : call.input(0);
    const Value window = call.optional_input(2);
    const Dim step = maximum(call.size_input(1), 1);
    const Dim length = window ? window.size() : maximum(call.size_input(3), 1);
    const Dim count = floor_div(signal.dim(1) - length, step) + 1;
    Value frames =
        gather(signal, unsqueeze(iota(call.graph, count) * step, 1) + iota(call.graph, length), 1);
    if (window) frames = frames * unsqueeze(flatten(window), 1);
    return fourier::transform(frames, call.flag("onesided", true), false);
  }
};

struct HannWindow {
  static constexpr OpInfo info{"HannWindow", 17, "output_datatype periodic", "COS"};
  static void build(Call& call) { fourier::cosine_window(call, {0.5, 0.5, 0}); }
};

struct HammingWindow {
  static constexpr OpInfo info{"HammingWindow", 17, "alpha beta output_datatype periodic", "COS"};
  static void build(Call& call) {
    if (call.opset < 29) return fourier::cosine_window(call, {25.0 / 46, 21.0 / 46, 0});
    fourier::cosine_window(call, {call.real("alpha", 0.54F), call.real("beta", 0.46F), 0});
  }
};

struct BlackmanWindow {
  static constexpr OpInfo info{"BlackmanWindow", 17, "output_datatype periodic", "COS"};
  static void build(Call& call) { fourier::cosine_window(call, {0.42, 0.5, 0.08}); }
};

struct MelWeightMatrix {
  static constexpr OpInfo info{"MelWeightMatrix", 17, "output_datatype", "EXP LOG DIV"};
  static void build(Call& call) {
    Graph& graph = call.graph;
    const Dim bands = maximum(call.size_input(0), 0);
    const Dim length = maximum(call.size_input(1), 0);
    const Type type = all_of(call.inputs(), [](Value x) { return x.is_constant(); })
                          ? Type::Float64
                          : Type::Float32;
    const auto number = [&](int index) { return cast(reshape(call.input(index), {}), type); };
    const Value low = log(number(3) / 700 + 1);
    const Value step = (log(number(4) / 700 + 1) - low) / dim_scalar(graph, bands + 2, type);
    const Value edges = floor((exp(iota(graph, bands + 2, type) * step + low) - 1) * 700 *
                              dim_scalar(graph, length + 1, type) / number(2));
    const Value center = slice_axis(edges, 0, 1, bands);
    const Value offset = unsqueeze(iota(graph, floor_div(length, 2) + 1, type), 1) - center;
    const Value width = select(offset < 0, center - slice_axis(edges, 0, 0, bands),
                               slice_axis(edges, 0, 2, bands) - center);
    call.set_typed_output(0, cast(relu(1 - abs(offset) / maximum(width, 1)),
                                  call.type("output_datatype", Type::Float32)));
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END
