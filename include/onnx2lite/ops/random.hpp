// Random numbers, drawn by LiteRT's generators.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/primitives/logic.hpp"
#include "onnx2lite/primitives/random.hpp"
#include "onnx2lite/primitives/softmax.hpp"

ONNX2LITE_DETAIL_BEGIN

inline Value draw(const Call& call, const Primitive& primitive, const Shape& shape) {
  warn(call.graph, WarningCode::RandomNumbers,
       {"LiteRT draws other numbers than ONNX would, from the same distribution"});
  // The second seed numbers the streams of one generator; see emit_iteration().
  const Value flat =
      emit(primitive, {dim_list(call.graph, {product(shape)})}, {Type::Float32, {product(shape)}},
           {{option::kSeed, call.real("seed", 0)}, {option::kSeed2, call.has("seed")}});
  return reshape(flat, shape);
}

/// In the shape of the input, or else of the attribute.
inline Value draw(const Call& call, const Primitive& primitive) {
  return draw(call, primitive,
              call.any_input(0) ? call.input(0).shape() : Shape(call.list("shape", 0)));
}

inline void set_drawn(Call& call, Value numbers) {
  call.set_typed_output(
      0, cast(numbers,
              call.type("dtype", call.any_input(0) ? call.operand(0).declared : Type::Float32)));
}

inline constexpr const char* kOtherNumbers = "other numbers than ONNX's";

namespace ops {

struct RandomUniform {
  static constexpr OpInfo info{"RandomUniform", 1, "dtype high low seed shape", "RANDOM_UNIFORM",
                               kOtherNumbers};
  static void build(Call& call) {
    set_drawn(call, draw(call, kRandomUniform) * (call.real("high", 1) - call.real("low", 0)) +
                        call.real("low", 0));
  }
};

struct RandomNormal {
  static constexpr OpInfo info{"RandomNormal", 1, "dtype mean scale seed shape",
                               "RANDOM_STANDARD_NORMAL", kOtherNumbers};
  static void build(Call& call) {
    set_drawn(call, draw(call, kRandomNormal) * call.real("scale", 1) + call.real("mean", 0));
  }
};

struct RandomUniformLike : RandomUniform {
  static constexpr OpInfo info{"RandomUniformLike", 1, "dtype high low seed", "RANDOM_UNIFORM",
                               kOtherNumbers};
};
struct RandomNormalLike : RandomNormal {
  static constexpr OpInfo info{"RandomNormalLike", 1, "dtype mean scale seed",
                               "RANDOM_STANDARD_NORMAL", kOtherNumbers};
};

struct Bernoulli {
  static constexpr OpInfo info{"Bernoulli", 15, "dtype seed", "RANDOM_UNIFORM LESS", kOtherNumbers};
  static void build(Call& call) {
    set_drawn(call, draw(call, kRandomUniform) < cast(call.input(0), Type::Float32));
  }
};

struct Multinomial {
  static constexpr OpInfo info = delicate(
      {"Multinomial", 7, "dtype sample_size seed", "RANDOM_UNIFORM SOFTMAX CUMSUM", kOtherNumbers});
  /// The class is the number of running sums that a uniform number is not below.
  static void build(Call& call) {
    const Value logits = cast(call.input(0, 2, 2), Type::Float32);
    const Value sums = unsqueeze(cumsum(softmax(logits, 1), 1), 1);
    const Value numbers =
        draw(call, kRandomUniform, {logits.dim(0), call.count("sample_size", 1), 1});
    const Value total = slice_axis(sums, 2, logits.dim(1) - 1, 1);
    const Value passed = sum_over(cast(sums <= numbers * total, Type::Float32), 2);
    call.set_typed_output(0, cast(passed, call.type("dtype", Type::Int32)));
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END
