// The inputs on which the graphs are run.
#pragma once

#include "onnx2lite/analysis/sample_sizes.hpp"
#include "onnx2lite/evaluate/rare_kernels.hpp"
#include "onnx2lite/self_check/translation.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace self_check {

struct InputSet {
  enum class Kind : uint8_t {
    Seeded,    ///< Of either sign.
    Positive,  ///< For logarithms, masks and sizes, which the first may not suit.
    Nonzero,   ///< For divisors and counts.
    Large,     ///< For thresholds that let nothing else through.
    Zeros,
    Sample,
  };

  Kind kind;
  Span<const Shape> shapes;  ///< As the file has them.
  Span<const Value> sample = {};

  const char* name() const {
    constexpr const char* kNames[] = {
        "seeded inputs",       "seeded positive inputs", "seeded inputs without zeros",
        "large seeded inputs", "inputs of zeros",        "a calibration sample"};
    return kNames[static_cast<int>(kind)];
  }
};

/// Small shapes for the inputs, with which the formulas of the graph work.
struct InputShapes {
  explicit InputShapes(Graph& written) : others(written.arena) {
    SampleSizes sizes(written);
    const auto current = [&] {
      return written.arena.map(written.main.inputs, [&](Value x) {
        Shape shape = x.shape();
        for (Dim& size : shape) size = sizes(size);
        return shape;
      });
    };
    smallest = larger = current();
    int64_t largest = 2;
    for (const Value x : written.main.inputs) {
      for (const Dim size : x.shape())
        largest = std::max(largest, size.is_known() ? 0 : sizes(size));
    }
    if (sizes.choices() == 0 || !sizes.choose_from(largest + 1, 2)) return;
    others.push_back(current());
    constexpr int kMostOthers = 6;
    for (int i = 0; sizes.choices() > 1 && i < std::min(sizes.choices(), kMostOthers); ++i)
      sizes.with_doubled(i, [&] { others.push_back(current()); });
    // Where height and width are the same, mixing them up does no harm.
    larger = others.pop_back();
  }

  bool are_open() const { return larger.data() != smallest.data(); }

  Span<const Shape> smallest;
  Span<const Shape> larger;  ///< Axes of length 1 hide many faults.
  /// For a model that asks more than its formulas show, as that a mask spans past and present.
  Vector<Span<const Shape>> others;
};

inline double seeded_number(InputSet::Kind kind, Type type, double unit) {
  if (kind == InputSet::Kind::Zeros) return 0;
  if (is_float(type) && kind == InputSet::Kind::Large) return 255 * unit;
  if (is_float(type)) return kind == InputSet::Kind::Seeded ? 4 * unit - 2 : 1 - unit;
  if (kind == InputSet::Kind::Nonzero) return 1 + std::floor(3 * unit);
  if (type == Type::Bool || kind == InputSet::Kind::Positive) return unit < 0.75 ? 1 : 0;
  // Narrow integers are mostly pixels or quantized, and wide ones positions.
  if (size_of(type) == 1) return to_double(lowest_integer(type)) + std::floor(256 * unit);
  return std::floor(6 * unit) - (is_signed(type) ? 2 : 0);
}

/// The value of an input of the imported graph.
inline Value input_value(Arena& arena, const InputSet& set, int index, Value x, const Port& port) {
  const Axes to_model = inverse(port.layout(x.rank()));
  if (set.kind == InputSet::Kind::Sample)
    return transposed(arena, set.sample[index], set.sample[index].shape(), to_model);
  const Shape shape = pick(set.shapes[index], to_model);
  const Array numbers = Array::allocate(arena, x.type(), product(shape).number());
  const Hasher stream = Hasher().add_signed(index);
  for (int64_t i = 0; i < numbers.size(); ++i)
    numbers.set_real(i, seeded_number(set.kind, x.type(), interpreter::seeded_unit(stream, i)));
  // Zeros take the other branch.
  if (x.type() == Type::Bool && numbers.size() == 1 && set.kind == InputSet::Kind::Seeded)
    numbers.set_integer(0, 1);
  return interpreter::held_as(arena, x, shape, constant_of(arena, numbers));
}

}  // namespace self_check
ONNX2LITE_DETAIL_END
