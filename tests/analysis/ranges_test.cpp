// Proved ranges, against what the interpreter computes in random graphs.
#include "onnx2lite/analysis/ranges.hpp"

#include <vector>

#include "fixture.hpp"
#include "onnx2lite/evaluate/interpreter.hpp"
#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/primitives/pooling.hpp"
#include "onnx2lite/primitives/quantize.hpp"
#include "onnx2lite/primitives/scatter.hpp"
#include "onnx2lite/primitives/softmax.hpp"
#include "onnx2lite/primitives/top_k.hpp"

namespace {

/// A graph of 2 x 2 tensors. Both inputs and the bounds put on them are often extreme.
struct RandomRanges : Fixture {
  explicit RandomRanges(unsigned seed) {
    random.seed(seed);
    const Type type = pick({Type::Float32, Type::Float32, Type::Int64, Type::Int32, Type::Uint8});
    for (int i = 0; i < 2; ++i) tensors.push_back(bounded(input({2, 2}, type)));
    for (int i = 0; i < 5; ++i) {
      const Value a = below(2) == 0 ? tensors.back() : any_tensor();
      const Value b = below(3) == 0 ? numbers(a.type(), {}) : cast(any_tensor(), a.type());
      const bool is_general = below(2) == 0;
      const Value y = is_general           ? of_any_type(a, b)
                      : is_float(a.type()) ? of_floats(a, b)
                                           : of_integers(a, b);
      tensors.push_back(broadcast_to(y, {2, 2}));
    }
    for (const Value y : tensors) output(y);
    prune(graph);
  }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(static_cast<int>(choices.size()))];
  }

  Value any_tensor() {
    return tensors[static_cast<size_t>(below(static_cast<int>(tensors.size())))];
  }

  Value numbers(Type type, const Shape& shape) {
    if (is_float(type)) {
      return tabulate(graph, type, shape, [&](int64_t) {
        return pick({-1, 1}) * pick<double>({0, 1e-30, 1e-15, 0.1, 0.75, 1, 1.5, 2, 3, 7, 50,
                                             0x1p31, 1e15, 1e30, FLT_MAX, HUGE_VAL});
      });
    }
    const int64_t top = highest_integer(type);
    return tabulate(graph, type, shape, [&](int64_t) {
      const auto size =
          pick<int64_t>({0, 1, 2, 3, 31, 63, 100, top / 2, top / 2 + 1, top - 1, top});
      return is_unsigned(type) || below(2) == 0 ? size : -size - below(2);
    });
  }

  Value bounded(Value x) {
    if (below(4) != 0) x = maximum(x, numbers(x.type(), {}));
    return below(4) != 0 ? minimum(x, numbers(x.type(), {})) : x;
  }

  Value of_any_type(Value a, Value b) {
    const Value ids = full(graph, Type::Int32, {2}, below(2));
    switch (below(14)) {
      case 0:
      case 1:
      case 2:
        return pointwise::binary(*pick({&kAdd, &kSub, &kMul, &kMaximum, &kMinimum}), a, b);
      case 3:
        return pointwise::binary(*pick({&kDiv, &kFloorDiv, &kFloorMod, &kPow}), a, b);
      case 4:
        return below(2) == 0 ? -a : abs(a);
      case 5:
        return reducing::reduce(*pick({&kSum, &kMean, &kReduceProd, &kReduceMax, &kReduceMin}), a,
                                {below(2)});
      case 6:
        return cumsum(a, below(2), below(2) == 0);
      case 7:
        return reduce_segments(*pick({&kSegmentSum, &kSegmentProd}), a, ids, 2);
      case 8:
        return select(a < numbers(a.type(), {}), b, a);
      case 9:
        return slice_axis(pad_axis(a, 0, 1, 0, below(2) == 0 ? numbers(a.type(), {}) : Value()), 0,
                          0, 2);
      case 10:
        return gather(concat({a, broadcast_to(b, {2, 2})}, 0), arg_max_list(a) * 3, 0);
      case 11:
        return top_k(a, 1).values;
      case 12:
        return matmul(a, broadcast_to(b, {2, 2}));
      default:
        return bounded(a);
    }
  }

  static Value arg_max_list(Value x) { return flatten(arg_max(x, 0)); }

  Value of_floats(Value a, Value b) {
    const Value image = reshape(a, {1, 1, 4});
    const Window window = Window::filled(1, {3});
    switch (below(12)) {
      case 0:
        return below(2) == 0 ? leaky_relu(a, pick({-2.0F, 0.1F})) : pointwise::binary(kPrelu, a, b);
      case 1:
        return below(2) == 0 ? softmax(a, 1) : l2_normalization(a, 1);
      case 2: {
        const Value root = sqrt(reduce_mean(square(a), {1}) + pick({0.0, 1e-30, 1e-5}));
        return below(2) == 0 ? a / root : a * (b / root);
      }
      case 3:
        return reshape(
            below(2) == 0 ? max_pool(image, window) : average_pool(image, window, window), {2});
      case 4:
        return reshape(convolution(image, numbers(a.type(), {1, 1, 3}), noise({1}), window, 1),
                       {2});
      case 5:
        return reduce_segments(*pick({&kSegmentMax, &kSegmentMin}), a,
                               full(graph, Type::Int32, {2}, 0), 2);
      case 6:
        return emit(*pick({&kAdd, &kSub, &kMul}), {a, b}, {a.type(), a.shape()},
                    {{option::kActivation,
                      pick({Activation::Relu, Activation::Relu6, Activation::ReluN1To1})}});
      default:
        const Primitive* function = pick(
            {&kSqrt,     &kRsqrt, &kExp,       &kLog,   &kSin,       &kCos,  &kTanh,     &kLogistic,
             &kRelu,     &kRelu6, &kReluN1To1, &kElu,   &kHardSwish, &kGelu, &kTanhGelu, &kErf,
             &kSoftplus, &kSign,  &kSquare,    &kFloor, &kCeil,      &kRound});
        // The interpreter goes by the option, as the runtime does.
        return function == &kTanhGelu ? tanh_gelu(a) : pointwise::unary(*function, a);
    }
  }

  Value of_integers(Value a, Value b) {
    switch (below(5)) {
      case 0:
        return bitwise_xor(a, b);
      case 1:
        return right_shift(a, clamp(b, 0, 7));
      case 2:
        return dequantize(relabel(cast(a, Type::Uint8), per_tensor(arena, 0.1F, pick({0, 128}))));
      default:
        return cast(a, pick({Type::Float32, Type::Int64, Type::Int32, Type::Int8, Type::Uint8}));
    }
  }

  /// The first element outside of its range, in words. Counts those that it has compared.
  std::string first_stray(int64_t& compared) {
    std::string stray;
    const auto watch = [&](Arena&, const Node*, Value tensor, Value value) {
      if (!stray.empty() || !tensor->producer) return;
      const Range range = proved_range(tensor);
      const double least = is_never_negative(tensor) ? 0 : -HUGE_VAL;
      const Array actual = elements(value);
      for (int64_t i = 0; i < actual.size(); ++i, ++compared) {
        const double x = actual.real(i);
        const double rounding =
            is_float(value.type()) && std::isfinite(x) ? std::fabs(x) * 1e-5 + FLT_MIN : 0;
        if (x < least || x + rounding < range.low || x - rounding > range.high)
          stray = std::string(tensor->producer->name()) + " gives " + doctest::toString(x).c_str() +
                  " of [" + doctest::toString(range.low).c_str() + ", " +
                  doctest::toString(range.high).c_str() + "] in " + nodes();
      }
    };
    const interpreter::Program program(graph, arena);
    const Type type = graph.main.inputs[0].type();
    for (int run = 0; run < 8; ++run)
      interpreter::Interpreter(program, arena, watch)
          .run({numbers(type, {2, 2}), numbers(type, {2, 2})});
    return stray;
  }

  std::vector<Value> tensors;
};

}  // namespace

TEST_CASE("every element that is not NaN lies in its tensor's proved range") {
  constexpr unsigned kGraphs = 3000;
  int64_t compared = 0;
  for (unsigned seed = 0; seed < kGraphs; ++seed) {
    CAPTURE(seed);
    CHECK(RandomRanges(seed).first_stray(compared) == "");
  }
  CHECK(compared > kGraphs * 100);
}
