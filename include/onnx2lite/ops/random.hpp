// Random numbers, drawn by LiteRT's generators.
#pragma once

#include "onnx2lite/ops/shape.hpp"
#include "onnx2lite/primitives/random.hpp"

ONNX2LITE_DETAIL_BEGIN

/// In the shape of the input, or else of the attribute.
inline Value draw(const Call& call, const Primitive& primitive) {
  warn(call.graph, WarningCode::RandomNumbers,
       {"LiteRT draws other numbers than ONNX would, from the same distribution"});
  const Shape shape = call.any_input(0) ? call.input(0).shape() : Shape(call.list("shape", 0));
  // With both seeds 0 the kernel seeds itself (kernels/random_ops.cc).
  const Value flat =
      emit(primitive, {dim_list(call.graph, {product(shape)})}, {Type::Float32, {product(shape)}},
           {{option::kSeed, call.real("seed", 0)}, {option::kSeed2, call.has("seed")}});
  return reshape(flat, shape);
}

inline void set_drawn(Call& call, Value numbers) {
  call.set_typed_output(
      0, cast(numbers,
              call.type("dtype", call.any_input(0) ? call.operand(0).declared : Type::Float32)));
}

namespace ops {

struct RandomUniform {
  static constexpr OpInfo info{"RandomUniform", 1, "dtype high low seed shape", "RANDOM_UNIFORM",
                               "other numbers than ONNX's"};
  static void build(Call& call) {
    set_drawn(call, draw(call, kRandomUniform) * (call.real("high", 1) - call.real("low", 0)) +
                        call.real("low", 0));
  }
};

struct RandomNormal {
  static constexpr OpInfo info{"RandomNormal", 1, "dtype mean scale seed shape",
                               "RANDOM_STANDARD_NORMAL", "other numbers than ONNX's"};
  static void build(Call& call) {
    set_drawn(call, draw(call, kRandomNormal) * call.real("scale", 1) + call.real("mean", 0));
  }
};

struct RandomUniformLike : RandomUniform {
  static constexpr OpInfo info{"RandomUniformLike", 1, "dtype high low seed", "RANDOM_UNIFORM",
                               "other numbers than ONNX's"};
};
struct RandomNormalLike : RandomNormal {
  static constexpr OpInfo info{"RandomNormalLike", 1, "dtype mean scale seed",
                               "RANDOM_STANDARD_NORMAL", "other numbers than ONNX's"};
};

struct Bernoulli {
  static constexpr OpInfo info{"Bernoulli", 15, "dtype seed", "RANDOM_UNIFORM LESS",
                               "other numbers than ONNX's"};
  static void build(Call& call) {
    set_drawn(call, draw(call, kRandomUniform) < cast(call.input(0), Type::Float32));
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END
